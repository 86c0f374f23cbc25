"""SSH into jobs that have no sshd: sessions end here, and become exec and connect."""

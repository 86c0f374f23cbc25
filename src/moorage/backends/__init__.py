"""The places that run attempts, behind the interfaces that control sees."""

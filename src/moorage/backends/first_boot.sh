# `first_boot.py` puts the variables before this. A step that fails does not stop the later ones:
# a machine that can be logged in to can say what it lacks.

has() { command -v "$1" >/dev/null; }
has_systemd() { [ -d /run/systemd/system ]; }

# cloud-init keeps copies of this script, with the private key, and makes them anew at each boot.
install_boot_script() {
  mkdir -p "${each_boot%/*}"
  cat >"$each_boot" <<'END'
#!/bin/sh
cd /var/lib/cloud/instance 2>/dev/null && rm -f user-data.txt* obj.pkl scripts/part-*
rm -f /run/cloud-init/instance-data-sensitive.json
END
  chmod 755 "$each_boot"
}

install_watchdog() {
  mkdir -p "${activity%/*}"
  install -m 600 /dev/null "$activity"
  printf %s "$watchdog" >"${activity%/*}/watchdog"
  watch="/bin/sh ${activity%/*}/watchdog $abandoned_after_seconds $activity"
  if has_systemd; then
    printf '%s\n' '[Unit]' 'Description=Shut down when no Moorage server wants this machine' \
      '[Service]' "ExecStart=$watch" Restart=always RestartSec=10 OOMScoreAdjust=-1000 \
      '[Install]' WantedBy=multi-user.target >/etc/systemd/system/moorage-watchdog.service
    systemctl enable --now --no-block moorage-watchdog.service && return
  fi
  echo "cd /; setsid $watch </dev/null >>/var/log/moorage-watchdog.log 2>&1 &" >>"$each_boot"
}

sshd_setting() { sshd -T | sed -n "s/^$1 //p"; }

install_host_key() {
  mkdir -p /run/sshd # `sshd -T` needs it, and a socket-activated sshd has yet to make it.
  # Of several keys of one type, sshd shows the first.
  key=$(sshd_setting hostkey | while read -r file; do
    case $(ssh-keygen -y -P '' -f "$file" 2>/dev/null) in ssh-ed25519*) echo "$file"; break ;; esac
  done)
  if [ -z "$key" ]; then
    key=/etc/ssh/ssh_host_ed25519_key
    sed -i "1i HostKey $key" /etc/ssh/sshd_config
  fi
  rm -f "$key.new" "$key.pub"
  (umask 077 && printf '%s\n' "$host_private_key" >"$key.new") && mv -f "$key.new" "$key"
  printf '%s\n' "$host_public_key" >"$key.pub"

  if has_systemd; then
    systemctl try-restart ssh.service || systemctl try-restart sshd.service
  else
    pid=$(cat "$(sshd_setting pidfile)") && [ "$(cat "/proc/$pid/comm")" = sshd ] && kill -HUP "$pid"
  fi
}

add_user() {
  id -- "$user" >/dev/null 2>&1 && return
  useradd --create-home --shell /bin/sh --password '*' -- "$user" || return
  # As for an image's own user. The agent mounts disks with it.
  [ -d /etc/sudoers.d ] || return 0
  (umask 337 && printf '"%s" ALL=(ALL) NOPASSWD:ALL\n' "$user" >/etc/sudoers.d/moorage)
}

install_docker() {
  if ! has apt-get; then
    dnf install -y docker
    return
  fi
  export DEBIAN_FRONTEND=noninteractive LC_ALL=C
  # A new machine's own upgrades hold apt's locks for a while. Nothing else is worth a wait.
  for _ in $(seq 100); do
    said=$({ apt-get -q update && apt-get -q -y --no-install-recommends install docker.io; } 2>&1)
    printf '%s\n' "$said"
    case $said in *'Could not get lock'*) sleep 3 ;; *) return ;; esac
  done
}

provide_engine() {
  has dockerd || has podman || [ -S /var/run/docker.sock ] || install_docker
  if has dockerd && has_systemd; then systemctl enable --now docker.service; fi
  if getent group docker >/dev/null; then usermod -aG docker -- "$user"; fi
}

authorize_login() {
  home=$(getent passwd -- "$user" | cut -d: -f6)
  [ -n "$home" ] || return
  keys=$home/.ssh/authorized_keys
  mkdir -p "$home/.ssh" && touch "$keys" && chown -- "$user:" "$home/.ssh" "$keys" &&
    chmod go= "$home/.ssh" "$keys" && printf '\n%s\n' "$login_key" >>"$keys"
}

main() {
  umask 022
  PATH=$PATH:/usr/sbin:/sbin
  each_boot=/var/lib/cloud/scripts/per-boot/moorage
  install_boot_script
  # First, so that a machine whose setup hangs or fails ends too.
  [ -z "$abandoned_after_seconds" ] || install_watchdog
  sh "$each_boot"
  install_host_key
  add_user
  # An agent that can't write to it would have its machine shut down under a job.
  [ -z "$abandoned_after_seconds" ] || chown -- "$user" "$activity" || return
  provide_engine
  # Last, so that the first login finds a finished machine, and has its groups.
  authorize_login
}

main </dev/null

#!/bin/bash
# Installs the Debian packages that the labs need and this machine lacks. It starts no daemon.
set -euo pipefail

HOSTS=(iproute2 openssh-server openssh-client tini python3 git docker.io iptables docker-registry
  busybox-static podman crun catatonit slirp4netns uidmap zsh fish tcsh sudo e2fsprogs rsync)
KUBERNETES=(procps openssl)
SLURM=(slurmctld slurmd slurm-client munge)

missing=()
for package in "${HOSTS[@]}" "${KUBERNETES[@]}" "${SLURM[@]}" chromium; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
((${#missing[@]})) || exit 0
((EUID == 0)) || { echo "The labs need root, to install ${missing[*]}." >&2; exit 1; }

# Debian starts what it installs unless this file forbids it, and enables it for the next boot.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
  trap 'rm -f $policy' EXIT
  install /dev/stdin $policy <<<$'#!/bin/sh\nexit 101'
fi
enabled_units() { find /etc/systemd/system -type l -path '*.wants/*' 2>/dev/null | sort || true; }
enabled_before=$(enabled_units)
install -D -m 644 /dev/stdin /etc/postgresql-common/createcluster.d/moorage-lab.conf <<<'create_main_cluster = false'

apt=(apt-get -o DPkg::Lock::Timeout=600 -qq)
"${apt[@]}" update
DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
comm -13 <(echo "$enabled_before") <(enabled_units) | xargs -r rm

#!/bin/bash
# Lab SSH hosts on one machine (needs root). Host N is $LAB_NET.(10+N): its own network, PID,
# mount and hostname namespaces, a copy-on-write view of /, an empty /root, and a real sshd.
# packages.sh installs what it needs.
usage() {
  cat <<'TEXT'
hosts.sh up [COUNT]            hosts 1..COUNT (default 2); LAB_DOCKER=1 adds engines and a registry
hosts.sh start N               add host N, or boot a killed one with its disk intact
hosts.sh ssh N [CMD...]        log in as root (or: ssh -F STATE/ssh_config labhN)
hosts.sh exec N CMD...         run inside host N without the network
hosts.sh gpu N MODEL COUNT MIB stand-in nvidia-smi, e.g. gpu 1 "NVIDIA H100 80GB HBM3" 8 81559
hosts.sh docker N              start a Docker engine on host N (and the registries, once)
hosts.sh podman N              give host N the podman command, which hosts otherwise lack
hosts.sh rekey N               replace host N's host keys
hosts.sh cut N | heal N        drop all of host N's packets | stop dropping them
hosts.sh kill N                power loss: no goodbye packets, every process gone
hosts.sh down                  remove everything
TEXT
  exit 2
}
set -euo pipefail

PREFIX=${LAB_PREFIX:-labh}
NET=${LAB_NET:-10.232.0}
STATE=${LAB_DIR:-/tmp/lab}/${LAB_NAME:-hosts}
SELF=$(readlink -f "$0")
REGISTRY=$NET.10:5000 # on host 0
PRIVATE_REGISTRY=$NET.10:5001 # the same images, for user lab with password lab-password
IMAGE=$REGISTRY/lab/python:latest
CLEAN_ENV=(env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin)

inside() { local n=$1; shift; nsenter -t "$(<"$STATE/$n/pid")" -n -p -m -u -i "${CLEAN_ENV[@]}" "$@"; }
daemon() { local n=$1 name=$2; shift 2; inside "$n" setsid -f "$@" </dev/null >>"$STATE/$n/$name.log" 2>&1; }
wait_for() {
  for _ in {1..300}; do "$@" &>/dev/null && return; sleep 0.1; done
  echo "timed out: $* (logs are under $STATE)" >&2; return 1
}

network() {
  local n
  [[ -e /sys/class/net/${PREFIX}br ]] && return
  mkdir -p "$STATE/shared"
  [[ -f $STATE/id ]] || ssh-keygen -q -t ed25519 -N '' -C lab -f "$STATE/id"
  for n in {0..240}; do printf 'Host %s\n  HostName %s\n' "$PREFIX$n" "$NET.$((10 + n))"; done >"$STATE/ssh_config"
  printf '%s\n' 'Host *' 'User root' "IdentityFile $STATE/id" 'IdentitiesOnly yes' 'BatchMode yes' \
    'UserKnownHostsFile /dev/null' 'StrictHostKeyChecking no' 'LogLevel ERROR' \
    'ConnectTimeout 3' >>"$STATE/ssh_config"
  ip link add "${PREFIX}br" address 02:00:00:00:00:01 type bridge
  ip addr add "$NET.1/24" dev "${PREFIX}br"
  ip link set "${PREFIX}br" up
}

new_host_keys() {
  for type in ed25519 ecdsa; do
    rm -f "$1/$type"{,.pub}
    ssh-keygen -q -t $type -N '' -C '' -f "$1/$type"
  done
}

# Runs as PID 1 of the new host: build its root filesystem and switch to it.
boot() {
  local dir=$STATE/$1 root=$STATE/$1/root pid n
  read -r pid _ </proc/self/stat # /proc is still the outer one
  mount -t overlay overlay -o "lowerdir=/,upperdir=$dir/upper,workdir=$dir/ovl" "$root"
  for pair in home:root tmp:tmp docker:var/lib/docker containers:var/lib/containers \
    keys:etc/ssh/lab ../shared:shared; do
    mkdir -p "$dir/${pair%:*}" "$root/${pair#*:}"
    mount --bind "$dir/${pair%:*}" "$root/${pair#*:}"
  done
  mount -t proc proc "$root/proc"
  mount -t sysfs sysfs "$root/sys"
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
  mount --rbind /sys/fs/cgroup "$root/sys/fs/cgroup"
  mount --rbind /dev "$root/dev"
  mount -t tmpfs tmpfs "$root/dev/shm"
  chmod 1777 "$root/tmp"
  mkdir -p "$root/run/sshd" "$root/run/old" "$root/root/.ssh"
  [[ -f $root/root/.ssh/authorized_keys ]] || cp "$STATE/id.pub" "$root/root/.ssh/authorized_keys"
  [[ -f $dir/keys/ed25519 ]] || new_host_keys "$dir/keys"
  printf '%s\n' 'HostKey /etc/ssh/lab/'{ed25519,ecdsa} 'AuthenticationMethods publickey' \
    'Subsystem sftp internal-sftp' >"$root/etc/ssh/sshd_config"
  rm -f "$root/usr/bin/podman" "$root/etc/machine-id"
  md5sum <<<"$PREFIX$1" | cut -c-32 >"$root/etc/machine-id"
  rm -f "$root/etc/hosts" "$root/etc/resolv.conf"
  touch "$root/etc/resolv.conf"
  { echo 127.0.0.1 localhost; for n in {0..240}; do echo "$NET.$((10 + n)) $PREFIX$n"; done; } >"$root/etc/hosts"
  hostname "$PREFIX$1"
  exec 3>"$dir/pid"
  cd "$root"
  pivot_root . run/old
  umount -l /run/old
  echo "$pid" >&3
  exec "${CLEAN_ENV[@]}" tini -- sleep infinity 3>&-
}

start() {
  local n=$1 name=$PREFIX$1 dir=$STATE/$1 addr=$NET.$((10 + $1)) mac
  mac=$(printf 02:00:00:00:01:%02x "$n")
  network
  mkdir -p "$dir"/{upper,ovl,root}
  ip netns add "$name"
  ip link add "$name" type veth peer name eth0 address "$mac" netns "$name"
  ip link set "$name" master "${PREFIX}br" up
  ip -n "$name" addr add "$addr/24" dev eth0 # no default route: a host sees only the lab
  ip -n "$name" link set eth0 up
  ip -n "$name" link set lo up
  ip neigh replace "$addr" lladdr "$mac" dev "${PREFIX}br" # so that a lost host times out
  rm -f "$dir/pid"
  setsid -f nsenter --net="/run/netns/$name" unshare --fork --pid --mount --uts --ipc \
    "$SELF" _boot "$n" </dev/null >"$dir/boot.log" 2>&1
  wait_for test -s "$dir/pid"
  daemon "$n" sshd /usr/sbin/sshd -D -e
  wait_for ssh -n -F "$STATE/ssh_config" "$name" true
}

gpu() {
  inside "$1" sh -c 'cat >/usr/local/bin/nvidia-smi && chmod +x /usr/local/bin/nvidia-smi' <<PYTHON
#!/usr/bin/python3
"""Stand-in: answers -L and --query-gpu=... --format=csv[,noheader][,nounits] [-i LIST]."""
import argparse, socket, sys, uuid
model, count, mib = "$2", $3, $4
parser = argparse.ArgumentParser()
parser.add_argument("-L", "--list-gpus", action="store_true")
parser.add_argument("-i", "--id")
parser.add_argument("--query-gpu")
parser.add_argument("--format", default="csv")
args = parser.parse_args()
units = {"memory": "MiB", "utilization": "%", "power": "W"}
gpus = [{
    "index": i, "count": count, "name": model, "gpu_name": model, "driver_version": "550.90.07",
    "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{i}.{socket.gethostname()}')}",
    "pci.bus_id": f"00000000:{i + 16:02X}:00.0", "mig.mode.current": "Disabled",
    "memory.total": mib, "memory.used": 0, "memory.free": mib, "temperature.gpu": 30,
    "utilization.gpu": 0, "utilization.memory": 0, "power.draw": "60.00",
} for i in range(count) if not args.id or str(i) in args.id.split(",")]
if not gpus:
    print("No devices were found")
    sys.exit(6)
if not args.query_gpu:
    for g in gpus:
        print(f"GPU {g['index']}: {model} (UUID: {g['uuid']})")
    sys.exit()
fields = [(f, units.get(f.split(".")[0])) for f in args.query_gpu.replace(" ", "").split(",")]
for f, _ in fields:
    if f not in gpus[0]:
        print(f'Field "{f}" is not a valid field to query.')
        sys.exit(2)
if "noheader" not in args.format:
    print(", ".join(f"{f} [{u}]" if u else f for f, u in fields))
for g in gpus:
    print(", ".join(f"{g[f]} {u}" if u and "nounits" not in args.format else str(g[f]) for f, u in fields))
PYTHON
}

# A tar of busybox, bash and Debian's python3 with the libraries they load.
image_tar() {
  local root=$STATE/image lib
  lib=/usr/lib/$(readlink /usr/bin/python3)
  mkdir -p "$root"/{bin,etc,root,tmp}
  chmod 1777 "$root/tmp"
  { printf '%s\n' /bin/busybox /bin/bash /usr/bin/python3 "$lib"
    ldd /bin/bash /usr/bin/python3 "$lib"/lib-dynload/*.so | grep -oP '\s\K/\S+' | sort -u
  } | tar -ch --exclude={'config-*',test} -T - 2>/dev/null | tar -x -C "$root"
  chroot "$root" /bin/busybox --install -s /bin
  echo root:x:0:0::/root:/bin/sh >"$root/etc/passwd"
  tar -c -C "$root" .
}

engine() {
  local n=$1
  # Finding this hook, Docker accepts --gpus and sets NVIDIA_VISIBLE_DEVICES. No device appears.
  inside "$n" install /dev/stdin /usr/local/bin/nvidia-container-runtime-hook <<<$'#!/bin/sh\ncat >/dev/null'
  daemon "$n" dockerd dockerd --cgroup-parent "/$PREFIX/$n" \
    --insecure-registry "$REGISTRY" --insecure-registry "$PRIVATE_REGISTRY" \
    --bip 10.232.200.1/24 --default-address-pool base=10.232.208.0/20,size=24
  wait_for inside "$n" test -S /run/docker.sock
  wait_for inside "$n" docker version
  [[ -e /run/netns/${PREFIX}0 ]] && return
  start 0
  inside 0 sh -c 'cat >/etc/registry.yml' <<<"{version: 0.1, http: {addr: '$REGISTRY'},
    storage: {filesystem: {rootdirectory: /root/registry}}}"
  daemon 0 registry docker-registry serve /etc/registry.yml
  perl -e 'print "lab:", crypt("lab-password", q($2b$04$) . "." x 22), "\n"' | inside 0 sh -c 'cat >/etc/htpasswd'
  daemon 0 private-registry env REGISTRY_HTTP_ADDR="$PRIVATE_REGISTRY" REGISTRY_AUTH=htpasswd \
    REGISTRY_AUTH_HTPASSWD_{REALM=lab,PATH=/etc/htpasswd} docker-registry serve /etc/registry.yml
  image_tar | inside "$n" docker import -c 'CMD ["/bin/sh"]' - "$IMAGE" >/dev/null
  wait_for inside "$n" docker push "$IMAGE"
  inside "$n" docker rmi "$IMAGE" >/dev/null
  echo "image: $IMAGE"
}

add_podman() {
  inside "$1" sh -c 'cat >/usr/local/bin/podman && chmod +x /usr/local/bin/podman' </usr/bin/podman
  printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' "$REGISTRY" "$PRIVATE_REGISTRY" |
    inside "$1" sh -c 'cat >/etc/containers/registries.conf'
}

no_processes() { [[ -z $(ip netns pids "$1") ]]; }

kill_host() {
  local name=$PREFIX$1
  [[ -e /run/netns/$name ]] || return 0
  ip link del "$name" || true
  ip netns pids "$name" | xargs -r kill -KILL 2>/dev/null || true # PID 1 takes the containers with it
  wait_for no_processes "$name"
  ip netns del "$name"
  rm -f "$STATE/$1/pid"
}

remove_cgroups() {
  for dir in /sys/fs/cgroup/"$PREFIX" /sys/fs/cgroup/*/"$PREFIX"; do
    [[ ! -d $dir ]] || find "$dir" -depth -type d -exec rmdir {} + || return
  done
}

down() {
  for n in {0..240}; do kill_host "$n"; done
  wait_for remove_cgroups
  [[ ! -e /sys/class/net/${PREFIX}br ]] || ip link del "${PREFIX}br"
  rm -rf --one-file-system "$STATE"
}

case ${1:-} in
  up) for i in $(seq "${2:-2}"); do
        start "$i"
        [[ -z ${LAB_DOCKER:-} ]] || engine "$i"
        echo "$PREFIX$i root@$NET.$((10 + i)) key $STATE/id"
      done ;;
  start) start "$2" ;;
  ssh) exec ssh -F "$STATE/ssh_config" "$PREFIX$2" "${@:3}" ;;
  exec) inside "${@:2}" ;;
  gpu) gpu "${@:2}" ;;
  docker) engine "$2" ;;
  podman) add_podman "$2" ;;
  rekey) new_host_keys "$STATE/$2/keys" ;;
  cut) ip link set "$PREFIX$2" nomaster ;;
  heal) ip link set "$PREFIX$2" master "${PREFIX}br" ;;
  kill) kill_host "$2" ;;
  down) down ;;
  _boot) boot "$2" ;;
  *) usage ;;
esac

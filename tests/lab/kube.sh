#!/bin/bash
# A real Kubernetes for integration tests, on one Debian machine, as root, offline after `install`.
#   fetch                       get Kubernetes from conda-forge (once)
#   install                     after packages.sh: fetch, get the rest, and build the images (once)
#   up [N]                      control plane and N real nodes: node-a, node-b, ... (default 2, may be 0)
#   env                         eval this to get KUBECONFIG and kubectl
#   gpu NAME GPU_PRODUCT COUNT  set a node's pretend GPUs (real nodes start with one A100)
#   load TAR                    import an image archive into the real nodes
#   crash NAME                  kill a real node and its pods
#   revive NAME                 boot it again, with its disk and without its GPUs
#   restart                     kill the control plane, except etcd, and start it again
#   down                        remove everything that `up` made
# Addresses: API 10.231.0.1, node i 10.231.0.(10+i), its pods 10.231.i.0/24, Services 10.231.255.0/24.
set -euo pipefail
SELF=$(realpath "$0")
LAB_DIR=$(realpath -m "${LAB_DIR:-/tmp/lab}") LAB_TOOLS=$(realpath -m "${LAB_TOOLS:-$HOME/.cache/lab}")
S=$LAB_DIR/kube T=$LAB_TOOLS/kube NET=10.231
export KUBECONFIG=$S/kubeconfig KUBECACHEDIR=$S/cache PATH=$T/bin:$PATH:/usr/sbin:/sbin

die() { echo "kube.sh: $*" >&2; exit 1; }
await() {
  local end=$((SECONDS + 90))
  until "$@" &>/dev/null; do ((SECONDS < end)) || die "timed out: $* (logs are in $S)"; sleep 0.5; done
}

pack() { # NAME ROOTFS COMMAND_JSON: a one-layer image, localhost/NAME:lab
  local d; d=$(mktemp -d)
  tar -C "$2" -cf "$d/layer.tar" .
  cat >"$d/config.json" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Cmd": $3, "Env": ["PATH=/usr/bin:/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$d/layer.tar" | cut -c-64)"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/$1:lab\"], \"Layers\": [\"layer.tar\"]}]" >"$d/manifest.json"
  tar -C "$d" -cf "$T/images/$1.tar" config.json layer.tar manifest.json
  rm -r "$d"
}

cmd_fetch() { # apart from `install`, since it need not wait for apt
  [ ! -e "$T/installed" ] && [ ! -e "$T/fetched" ] || return 0
  type micromamba &>/dev/null || die "micromamba must be on PATH, to fetch Kubernetes from conda-forge"
  rm -rf "$T"
  micromamba create -qy -p "$T/conda" -c conda-forge kubernetes-{server,node,client}=1.34.3 runc
  touch "$T/fetched"
}

cmd_install() { # Kubernetes' own programs are only unpacked, so that no service starts on the machine
  [ ! -e "$T/installed" ] || return 0
  cmd_fetch
  apt-get -qq update
  rm -rf "${T:?}"/{bin,client,deb,images,rootfs}; mkdir -p "$T"/{bin,client,deb,images,rootfs/bin}; cd "$T"
  apt-get -qq -o APT::Sandbox::User=root download etcd-server containerd containernetworking-plugins busybox-static \
    nftables libnftables1 libnftnl11 libjansson4 libedit2
  for p in *.deb; do dpkg -x "$p" deb; rm "$p"; done
  ln -s "$T"/conda/bin/kube* "$T"/deb/usr/bin/{etcd,ctr,containerd*} bin/
  printf '#!/bin/sh\nexec "%s" --rootless=true "$@"\n' "$T/conda/bin/runc" >bin/runc # do without cgroups
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$T"/deb/usr/lib/*-linux-gnu "$T/deb/usr/sbin/nft" >bin/nft
  chmod +x bin/{runc,nft}; ln -s "$T/conda/bin/kubectl" client/

  cp deb/bin/busybox rootfs/bin/; chroot rootfs /bin/busybox --install -s /bin
  pack pause rootfs '["sleep", "infinity"]'
  local py; py=$(basename "$(realpath /usr/bin/python3)")
  { echo /bin/bash /usr/bin/python3 "/usr/lib/$py"
    ldd /bin/bash /usr/bin/python3 "/usr/lib/$py"/lib-dynload/*.so | grep -oP '\s\K/\S+' | sort -u
  } | xargs tar -chP --exclude='config-3*' --exclude=test | tar -xC rootfs 2>/dev/null
  mkdir -p rootfs/{etc,root}; mkdir -m 1777 rootfs/tmp
  echo root:x:0:0::/root:/bin/sh >rootfs/etc/passwd; echo root:x:0: >rootfs/etc/group
  pack python rootfs '["python3"]'
  rm -r rootfs; touch installed
}

credentials() { # one self-signed certificate is the CA, the API server's and the administrator's
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout "$S/key.pem" -out "$S/cert.pem" \
    -subj /O=system:masters/CN=lab -addext "subjectAltName=IP:$NET.0.1,IP:$NET.255.1" 2>/dev/null
  local cert; cert=$(base64 -w0 "$S/cert.pem")
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://$NET.0.1:6443", certificate-authority-data: $cert}}]
users: [{name: lab, user: {client-certificate-data: $cert, client-key-data: $(base64 -w0 "$S/key.pem")}}]
END
}

boot() { # NAME FUNCTION [ARG]: run FUNCTION as process 1 of a host with its own net, pid, mount and uts namespaces
  mkdir -p "$S/$1"
  env -i PATH="$PATH" LAB_DIR="$LAB_DIR" LAB_TOOLS="$LAB_TOOLS" setsid nsenter --net="/run/netns/labk-$1" \
    unshare --pid --uts --fork --kill-child --mount-proc "$SELF" "${@:2}" </dev/null &>"$S/$1/boot.log" &
  echo $! >"$S/$1/pid"
}
daemon() { "$@" &>"$1.log" & }

cmd__control() {
  cd "$S/cp"
  local cert=$S/cert.pem key=$S/key.pem common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0) pids
  daemon etcd --data-dir etcd
  /usr/bin/python3 "${SELF%.sh}_heartbeat.py" "https://$NET.0.1:6443" "$cert" "$key" &>heartbeat.log &
  mkfifo restart
  while :; do
    daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NET.0.1 --bind-address $NET.0.1 \
      --service-cluster-ip-range $NET.255.0/24 --authorization-mode RBAC --allow-privileged \
      --tls-cert-file "$cert" --tls-private-key-file "$key" --client-ca-file "$cert" \
      --kubelet-client-certificate "$cert" --kubelet-client-key "$key" --kubelet-preferred-address-types InternalIP \
      --service-account-issuer lab --service-account-key-file "$cert" --service-account-signing-key-file "$key"
    pids=($!)
    await kubectl get --raw /readyz
    # These two restart with the API server. With stale caches they would take every node for lost.
    daemon kube-scheduler "${common[@]}"; pids+=($!)
    daemon kube-controller-manager "${common[@]}" --root-ca-file "$cert" --service-account-private-key-file "$key" \
      --flex-volume-plugin-dir "$S/cp/flex" --node-monitor-period 1s --node-monitor-grace-period 10s; pids+=($!)
    touch ready
    read -r <restart
    kill -KILL "${pids[@]}"; wait "${pids[@]}" || true
  done
}

cmd__worker() {
  local name=$1 i=$2; cd "$S/$name"; hostname "$name"
  # These mounts exist in this host's mount namespace only. They keep the kubelet off the machine's own state.
  mkdir -p lib log cni; mount --bind lib /var/lib; mount --bind log /var/log; mount -t tmpfs run /run
  for m in $(findmnt -nlo TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$m"; done
  for k in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$k" >"/run/${k##*/}"; mount --bind "/run/${k##*/}" "/proc/sys/$k"
  done
  # A port forward dials "localhost", which a real node has in both families.
  printf '%s localhost\n' 127.0.0.1 ::1 >hosts; mount --bind hosts /etc/hosts
  mount --make-rshared /
  cat >cni/lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "$NET.$i.0/24", "routes": [{"dst": "$NET.0.0/16"}]}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:lab"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {bin_dir = "$T/deb/usr/lib/cni", conf_dir = "$PWD/cni"}
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$PWD/containerd.sock
authentication: {x509: {clientCAFile: $S/cert.pem}}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
nodeLeaseDurationSeconds: 4
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/flex
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END
  daemon containerd --config containerd.toml
  await test -S containerd.sock
  for image in "$T"/images/*.tar; do ctr -a containerd.sock -n k8s.io images import "$image"; done
  daemon kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip $NET.0.$((10 + i))
  await kubectl get node "$name"
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode nftables --cluster-cidr $NET.0.0/17 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  wait
}

netns() {
  ip netns add "labk-$1"; ip -n "labk-$1" link set lo up
  ip netns exec "labk-$1" sysctl -qw net.ipv4.ip_forward=1
}

cmd_up() {
  local count=${1:-2} names=(node-{a..i}) i n
  [[ $count == [0-9] ]] || die "the number of real nodes must be 0 to 9"
  [ ! -e /run/netns/labk-cp ] || die "already up: run down first"
  cmd_install; rm -rf "$S"; mkdir -p "$LAB_DIR"; mkdir -m 700 "$S"; credentials
  netns cp
  ip -n labk-cp link add labk-br up type bridge; ip -n labk-cp addr add $NET.0.1/24 dev labk-br
  ip link add labk-host up type veth peer labk-0 netns labk-cp; ip addr add $NET.0.2/24 dev labk-host
  ip -n labk-cp link set labk-0 up master labk-br
  boot cp _control
  await kubectl get --raw /readyz
  for ((i = 1; i <= count; i++)); do
    n=${names[i - 1]}; netns "$n"
    ip -n "labk-$n" link add labk-eth up type veth peer "labk-$i" netns labk-cp
    ip -n labk-cp link set "labk-$i" up master labk-br
    ip -n "labk-$n" addr add $NET.0.$((10 + i))/24 dev labk-eth
    ip -n "labk-$n" route add $NET.0.0/16 via $NET.0.1
    ip -n labk-cp route add $NET.$i.0/24 via $NET.0.$((10 + i))
    boot "$n" _worker "$n" $i
  done
  await kubectl get serviceaccount/default configmap/kube-root-ca.crt
  for n in "${names[@]:0:count}"; do await schedulable "$n"; cmd_gpu "$n" NVIDIA-A100-SXM4-80GB 1; done
}

schedulable() { local t; t=$(kubectl get node "$1" -o 'jsonpath={.spec.taints}') && [[ $t != *not-ready* && $t != *unreachable* ]]; }

cmd_gpu() {
  (($# == 3)) || die "usage: gpu NAME GPU_PRODUCT COUNT"
  local gpus="{\"nvidia.com/gpu\": \"$3\"}"
  kubectl patch node "$1" --subresource status -p "{\"status\": {\"capacity\": $gpus, \"allocatable\": $gpus}}"
  kubectl label node "$1" --overwrite nvidia.com/gpu.product="$2" nvidia.com/gpu.count="$3"
} >/dev/null

cmd_load() { for s in "$S"/*/containerd.sock; do ctr -a "$s" -n k8s.io images import "${1:?usage: load TAR}"; done; }

cmd_crash() { # the end of a host's process 1 ends all its processes, and with them its mounts
  local pid; pid=$(<"$S/${1:?usage: crash NAME}/pid")
  alive() { [ "$(ip netns identify "$pid" 2>/dev/null)" = "labk-$1" ]; }
  if alive "$1"; then kill -KILL $(ps -o pid= --ppid "$pid"); fi
  while alive "$1"; do sleep 0.1; done
  rm -f "$S/$1/containerd.sock"
}

cmd_revive() {
  local name=${1:?usage: revive NAME} i
  i=$(($(printf %d "'${name#node-}") - 96)) # node-a is 1
  rm -f "$S/$name/kubelet.log"
  boot "$name" _worker "$name" $i
  await grep -q 'Successfully registered node' "$S/$name/kubelet.log"
  await kubectl wait --for condition=Ready --timeout 0 "node/$name"
  await schedulable "$name"
}

cmd_restart() { rm "$S/cp/ready"; echo >"$S/cp/restart"; await test -e "$S/cp/ready"; }

cmd_down() {
  local n
  [ -d "$S" ] || [ ! -e /run/netns/labk-cp ] || die "the running lab belongs to another LAB_DIR"
  for n in node-{a..i} cp; do
    [ ! -e "$S/$n/pid" ] || cmd_crash "$n"
    [ ! -e "/run/netns/labk-$n" ] || ip netns del "labk-$n"
  done
  ip link del labk-host 2>/dev/null || true
  rm -rf --one-file-system "$S"
}

cmd_env() { printf 'export KUBECONFIG=%q KUBECACHEDIR=%q PATH=%q:"$PATH"\n' "$KUBECONFIG" "$KUBECACHEDIR" "$T/client"; }

declare -F "cmd_${1:-}" >/dev/null || { sed -n '2,13s/^# //p' "$SELF" >&2; exit 2; }
"cmd_$1" "${@:2}"; exit

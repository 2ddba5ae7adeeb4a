#!/bin/sh
# Usage: unshare --user --map-root-user --net --uts --mount two_machines.sh FOLDER MPIEXEC COMMAND...
# Joins this network namespace to a second by a veth pair, and runs one rank of COMMAND in each.
set -eu
folder=$1 mpiexec=$2
shift 2

unshare --net --uts --mount sleep 600 &
far=$!
trap 'kill $far' EXIT
until [ "$(cat /proc/$far/comm)" = sleep ]; do sleep 0.02; done

# What mpiexec takes for ssh. It passes an option, a host, and then a line for the shell.
cat > "$folder/ssh" <<END
#!/bin/sh
shift 2
exec nsenter --target $far --net --uts --mount --wd sh -c "\$*"
END
chmod +x "$folder/ssh"

# MPI looks for interfaces in /sys, which shows those of the namespace that mounted it.
configure() {
  echo "mount -t sysfs sysfs /sys || exit 77"
  echo "hostname $1; ip address add $2/24 dev wire; ip link set wire up; ip link set lo up"
}
ip link add wire type veth peer name wire netns $far || exit 77
sh -ec "$(configure near 10.0.0.1)"
nsenter --target $far --net --uts --mount sh -ec "$(configure far 10.0.0.2)"
# MPI skips an interface that is not yet running.
for end in $$ $far; do
  until nsenter --target $end --net ip link show wire | grep -q "state UP"; do sleep 0.02; done
done

# Or UCX would see one kernel, and use shared memory.
UCX_TLS=tcp,self UCX_NET_DEVICES=wire "$mpiexec" -launcher ssh -launcher-exec "$folder/ssh" -iface wire \
  -hosts 10.0.0.1,10.0.0.2 -n 2 "$@"
ip -json -statistics link show wire > "$folder/wire.json"

"""The package under a real systemd, in a container with no network over a copy-on-write view of this host.
It needs root, so only the stage `systemd` runs it."""

import os

from harness import BIN

CONTAINER = r"""
mkdir changes top; mount -t tmpfs none changes; mkdir changes/upper changes/work
mount -t overlay none -o lowerdir=/,upperdir=changes/upper,workdir=changes/work top
rm -rf top/etc/systemd/system/*; : >top/etc/fstab; systemd-id128 new >top/etc/machine-id
printf '[Unit]\nRequires=basic.target\n[Service]\nExecStart=bash -eux /test/inside.sh\nExecStopPost=systemctl poweroff -ff\n' \
  >top/etc/systemd/system/test.service
timeout 300 systemd-nspawn -q -D top --register=no --keep-unit --private-network --link-journal=no --console=passive \
  --bind $PWD:/test --bind-ro $1:/cuda -b -- --unit=test.service
"""
INSIDE = r"""
exec >/test/log 2>&1
PATH=$PATH:/cuda/bin
dpkg -i /test/archmux*.deb; systemctl enable --now archmuxd.socket archmuxd.service
useradd -m dev; cp /test/k.cu /home/dev
as_dev() { setpriv --reuid dev --regid dev --clear-groups env HOME=/home/dev sh -ec "cd; $1"; }
[ $(ps -o uid= -C archmuxd) != 0 ]

# The sandbox leaves the daemon its view of other users' memory.
as_dev 'archmux python3 -c "import os, time
held = b\"x\" * (1400 << 20)
while not os.path.exists(\"/test/seen\"): time.sleep(0.1)"' &
until curl -s 127.0.0.1:9747/metrics | awk '$1 == "archmux_memory_used_bytes" && $2 > 1.4e9' | grep .; do sleep 0.2; done
touch /test/seen; wait $!

echo 'job = 3' >>/etc/archmux/archmuxd.toml; systemctl reload archmuxd && false
sed -i 's/^job =/jobs =/' /etc/archmux/archmuxd.toml; systemctl reload archmuxd
until archmuxctl status | grep 'of 3 slots'; do sleep 0.1; done

as_dev 'seq 8 | ARCHMUX_CACHE=off xargs -P8 -I N archmux nvcc -arch=sm_80 -c k.cu -o N.o' &
dpkg -i /test/archmux*.deb; archmuxctl drain; wait $!
[ $(ls /home/dev/*.o | wc -l) = 8 ]
for _ in $(seq 7); do archmuxctl drain; done
as_dev 'archmux nvcc -c k.cu; archmuxctl doctor' | grep /run/archmux/archmux.sock

dpkg --purge archmux
[ ! -e /run/archmux/archmux.sock ] && [ ! -e /var/lib/private/archmux ] && touch /test/passed
"""


def test_package_under_systemd(sandbox):
    sandbox.write("container.sh", CONTAINER)
    sandbox.write("inside.sh", INSIDE)
    sandbox.work.chmod(0o755)
    sandbox.check_output(f"cpack --config {BIN.parent}/CPackConfig.cmake -G DEB -B .")
    sudo = "" if os.geteuid() == 0 else "sudo -n"
    sandbox.start(
        f"{sudo} unshare -m --propagation private bash -e container.sh {sandbox.nvcc.removesuffix('/bin/nvcc')}"
    ).communicate()
    assert (sandbox.work / "passed").exists(), (sandbox.work / "log").read_text()

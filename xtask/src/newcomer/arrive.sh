#!/bin/sh
# As root in a bare root: makes an ordinary user with sudo, has that user run try.sh, and checks that no package was
# removed or downgraded. The argument is the suite to take qemu-utils from first, if any.
set -eu
cd /opt/newcomer
[ $# = 0 ] || apt-get install --quiet --yes --no-install-recommends --target-release "$1" qemu-utils >/dev/null
# A new container or cloud image has no package lists.
rm -rf /var/lib/apt/lists/*
[ ! -e hosts ] || cat hosts >/etc/hosts
[ ! -e ca-certificates.crt ] || cat ca-certificates.crt >/etc/ssl/certs/ca-certificates.crt

useradd --create-home newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer
[ ! -e config.toml ] || install -D config.toml /home/newcomer/.cargo/config.toml
chown -R newcomer: . /home/newcomer
dpkg-query --show >/root/before

setpriv --reuid newcomer --regid newcomer --init-groups env -i HOME=/home/newcomer PATH=/usr/local/bin:/usr/bin:/bin \
    ${http_proxy+http_proxy="$http_proxy"} ${https_proxy+https_proxy="$https_proxy"} ${no_proxy+no_proxy="$no_proxy"} \
    sh try.sh </dev/null

while read -r package version; do
    now=$(dpkg-query --show --showformat='${db:Status-Status} ${Version}' "$package")
    if [ "${now% *}" != installed ] || dpkg --compare-versions "${now#* }" lt "$version"; then
        echo "error: $package $version was removed or downgraded" >&2
        exit 1
    fi
done </root/before

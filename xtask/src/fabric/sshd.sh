# shellcheck shell=dash disable=SC2154
# Runs first in each guest of a rack: starts sshd, says so, waits for a line, and becomes the command in its arguments.
# The lower-case variables come from the environment. Nothing written here leaves the guest's memory.
set -e
[ -z "$unpacked_sshd" ] || cp -R --remove-destination "$unpacked_sshd/usr/sbin" "$unpacked_sshd/usr/lib" /usr

# Accounts and homes of the rack's own, so that ssh reads nobody's real keys or settings.
rm -f /etc/passwd /etc/group /etc/shadow /etc/nsswitch.conf
cat >/etc/passwd <<END
root:*:0:0::/etc/ssh/root:/bin/sh
sshd:*:100:65534::/run/sshd:/bin/false
tester:*:1000:1000::/etc/ssh/tester:/bin/sh
END
printf '%s\n' root:x:0: tester:x:1000: nogroup:x:65534: >/etc/group
mkdir -p /etc/ssh /run/sshd
/bin/mount -t tmpfs -o mode=755 tmpfs /etc/ssh
cd /etc/ssh
printf %s "$known_hosts" >ssh_known_hosts
printf %s "$user_public_key" >authorized_keys
# The default key exchange is several times slower under emulation.
printf '%s\n' 'KexAlgorithms curve25519-sha256' 'StrictHostKeyChecking yes' >ssh_config
cat >sshd_config <<END
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
AuthenticationMethods publickey
ListenAddress $name
PidFile /etc/ssh/pid
StrictModes no
END
(
    umask 077
    mkdir -p root/.ssh tester/.ssh
    printf %s "$host_key" >host_key
    printf %s "$user_key" >root/.ssh/id_ed25519
    printf %s "$user_key" >tester/.ssh/id_ed25519
)
chown -R tester: tester
cd "$OLDPWD"

env -i "$sshd" -E /etc/ssh/log
# It writes its number once it listens.
until [ -s /etc/ssh/pid ]; do
    [ $((waits += 1)) -lt 1000 ] || { cat /etc/ssh/log >&2 && exit 1; }
    sleep 0.05
done
unset unpacked_sshd sshd name known_hosts host_key user_key user_public_key
echo
read -r _
exec "$@"

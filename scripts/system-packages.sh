#!/bin/sh
# Sees to the programs that the tests drive. As root with apt it installs those that are missing;
# otherwise it prints the command, and the tests that need them are skipped.
set -eu

PATH="$PATH:/usr/sbin"
for folder in /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done

missing=
need() { command -v "$1" >/dev/null || missing="$missing $2"; }
#    program   Debian package
need chromium  chromium
need initdb    postgresql
need nginx     nginx
need pgbouncer pgbouncer
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Some tests need programs that are missing. On Debian, install them with:" >&2
    echo "  sudo apt-get install --no-install-recommends$missing" >&2
    exit 0
fi

# The tests start servers of their own, so apt must start none. A policy that is already there
# is the administrator's, and stays.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
fi

echo "Installing$missing"
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
apt-get -qq install --no-install-recommends $missing >/dev/null

# Nor should they come up at the next boot.
for package in $missing; do
    if [ -e "/etc/init.d/$package" ]; then update-rc.d "$package" disable; fi
done

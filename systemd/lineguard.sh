#!/bin/sh
# Installed as /usr/local/bin/lineguard. `sudo -u lineguard lineguard ...` sees what the service sees.
if [ "$(id -un)" = lineguard ]; then
    export STATE_DIRECTORY=/var/lib/lineguard
    export LINEGUARD_CACHE=/var/cache/lineguard XDG_CACHE_HOME=/var/cache/lineguard
    umask 0027
    [ -x . ] || cd "$STATE_DIRECTORY" || exit
fi
exec /opt/lineguard/bin/lineguard "$@"

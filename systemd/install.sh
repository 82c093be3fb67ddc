#!/bin/sh
set -eu

usage() {
    cat <<'END'
Install or upgrade the lineguard service from this checkout.

usage: sudo systemd/install.sh [--config FILE] [--bundle FOLDER]... [--extras LIST] [--system-opencv]

  --config FILE      becomes /etc/lineguard/station.yaml; the one before is kept beside it
  --bundle FOLDER    is copied to /var/lib/lineguard/bundles/NAME, which must not exist yet
  --extras LIST      of openvino, tensorrt, basler and plant, with commas (default: plant)
  --system-opencv    use the system's OpenCV, which has GStreamer (always so on a Jetson)

PYTHON names the interpreter (default: /usr/bin/python3). DESTDIR stages the files under another
root, and leaves users and systemd alone.
END
}

fail() {
    echo "Error: $*" >&2
    exit 1
}

checkout=$(cd "$(dirname "$0")/.." && pwd)
root=${DESTDIR:-}
python=${PYTHON:-/usr/bin/python3}
program=$root/opt/lineguard
settings=$root/etc/lineguard
state=$root/var/lib/lineguard
config='' bundles='' extras=plant system_opencv=''
[ ! -e /etc/nv_tegra_release ] || system_opencv=yes extras=plant,tensorrt
newline='
'

while [ $# -gt 0 ]; do
    case $1 in
    --config | --bundle | --extras)
        [ $# -gt 1 ] || fail "$1 needs a value."
        case $1 in
        --config) config=$2 ;;
        --bundle) bundles=$bundles$(realpath -m "$2")$newline ;;
        --extras) extras=$2 ;;
        esac
        shift
        ;;
    --system-opencv) system_opencv=yes ;;
    -h | --help) usage && exit ;;
    *) fail "Unknown option $1. See --help." ;;
    esac
    shift
done

# Everything is checked before anything is changed.
IFS=$newline
set -f
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "Run this with sudo."
[ -z "$config" ] || [ -f "$config" ] || fail "There is no config file $config."
for bundle in $bundles; do
    [ -f "$bundle/manifest.yaml" ] || fail "$bundle is not a bundle: it has no manifest.yaml."
    [ ! -e "$state/bundles/${bundle##*/}" ] ||
        fail "$state/bundles/${bundle##*/} exists already. Give the new bundle another name."
done
"$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    fail "$python must be Python 3.10 or later, with venv: apt install python3-venv"
! grep -qs 'include-system-site-packages = true' "$program/pyvenv.cfg" || system_opencv=yes
[ -z "$system_opencv" ] || "$python" -c 'import cv2' 2>/dev/null ||
    fail "$python has no OpenCV of its own: apt install python3-opencv (Jetson: nvidia-opencv)"

umask 022
"$python" -m venv ${system_opencv:+--system-site-packages} "$program"
# The system's OpenCV was built against the system's NumPy.
numpy=${system_opencv:+$("$python" -c 'import numpy as n; print(f"numpy<{int(n.__version__[0]) + 1}")')}
PATH=$PATH:/usr/local/cuda/bin "$program/bin/pip" install "${checkout}[$extras]" ${numpy:+"$numpy"}
[ -z "$system_opencv" ] || "$program/bin/pip" uninstall --yes opencv-python-headless
cp -R "$checkout/docs" "$program/"
install -D -m 755 "$checkout/systemd/lineguard.sh" "$root/usr/local/bin/lineguard"
install -D -m 644 "$checkout/systemd/lineguard.service" "$root/etc/systemd/system/lineguard.service"

install -d -m 750 "$settings" "$state" "$state/bundles" "$root/var/cache/lineguard"
if [ -n "$config" ] && ! cmp -s "$config" "$settings/station.yaml"; then
    install -m 640 --backup=numbered "$config" "$settings/station.yaml"
fi
for bundle in $bundles; do
    rm -rf "$state/bundles/.part"
    cp -RL "$bundle" "$state/bundles/.part"
    mv "$state/bundles/.part" "$state/bundles/${bundle##*/}"
done
[ -z "$root" ] || exit 0

id lineguard >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin lineguard
for group in video render plugdev; do
    ! getent group $group >/dev/null || usermod --append --groups $group lineguard
done
chown -R root:lineguard "$settings"
chown -R lineguard:lineguard "$state" /var/cache/lineguard
sync

systemctl enable lineguard
systemctl daemon-reload
if [ -f "$settings/station.yaml" ]; then
    systemctl restart --no-block lineguard
    echo "lineguard is starting. Follow it with: journalctl -fu lineguard"
else
    echo "Write $settings/station.yaml (see $checkout/configs), then: systemctl start lineguard"
fi

# shellcheck shell=bash disable=SC2154
# Waits for cloud-init's last stage. It fails if that has not ended in time.
while [[ $(systemctl list-jobs --no-legend cloud-final.service) == *cloud-final* ]]; do
  [[ $SECONDS -lt $seconds ]] || exit 1
  sleep 1
done

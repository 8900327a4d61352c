# shellcheck shell=bash
# Deletes the files from before an update. Half of the folder would pass for all of it.
cd /var/lib/keelson && rm -rf previous.new || exit
if [[ -d previous ]]; then mv previous previous.new && rm -r previous.new; fi

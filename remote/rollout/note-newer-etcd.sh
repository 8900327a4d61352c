# shellcheck shell=bash
note_newer_etcd

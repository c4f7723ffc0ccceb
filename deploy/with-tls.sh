#!/bin/sh
# Usage: with-tls.sh FOLDER COMMAND...
# Runs a scheduler, a worker or a client with the certificates in FOLDER, and settings for speed.
set -eu
folder=$(cd "${1:?usage: with-tls.sh FOLDER COMMAND...}" && pwd)
shift

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$folder/ca.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$folder/member.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$folder/member.key"
done

# By default freed buffers go straight back to the system, which slows reading severalfold.
export MALLOC_TRIM_THRESHOLD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432
# This log keeps every message, and so every round's state.
export DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH=0

exec "$@"

#!/bin/sh
# Usage: make-certificates.sh FOLDER
# Makes a private authority and one certificate from it. Whoever holds FOLDER may use the cluster.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
umask 077
mkdir "$folder"
cd "$folder"
new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365"

openssl req -x509 $new_key -subj "/CN=distsel authority" -keyout ca.key -out ca.pem \
    -addext "keyUsage=critical,keyCertSign"
openssl req -x509 $new_key -subj "/CN=distsel member" -keyout member.key -out member.pem \
    -CA ca.pem -CAkey ca.key -addext "basicConstraints=critical,CA:FALSE"
# Without its key, the authority can never admit anybody else.
rm ca.key

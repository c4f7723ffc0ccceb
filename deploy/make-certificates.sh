#!/bin/sh
# Usage: make-certificates.sh FOLDER
# Makes a private authority and one certificate from it. Whoever holds FOLDER may use the cluster.
# Needs OpenSSL 1.1.1 or later.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
umask 077
mkdir -- "$folder"
folder=$(CDPATH= cd -- "$folder" && pwd)
trap 'rm -r -- "$folder"' EXIT
trap 'exit 1' HUP INT TERM

# The system's own settings differ from version to version, so none of them are used.
cat >"$folder/openssl.cnf" <<END
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:FALSE
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid
END

new_key() {
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:prime256v1
}

(
    cd "$folder"
    # The authority's key is never in a file, so however this ends it can admit nobody else.
    authority_key=$(new_key)
    printf '%s\n' "$authority_key" | openssl req -new -x509 -key /dev/stdin -days 365 \
        -subj "/CN=distsel authority" -config openssl.cnf -extensions authority -out ca.pem

    new_key >member.key
    openssl req -new -key member.key -subj "/CN=distsel member" -config openssl.cnf -out member.csr
    printf '%s\n' "$authority_key" | openssl x509 -req -in member.csr -days 365 -set_serial 1 \
        -CA ca.pem -CAkey /dev/stdin -extfile openssl.cnf -extensions member -out member.pem
    rm openssl.cnf member.csr
)
trap - EXIT

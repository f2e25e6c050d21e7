#!/usr/bin/env bash
# For each form of key: a root, an intermediate, and a chain for the address in $1.
set -eu
cd "$HCC_HOME"
openssl genrsa -traditional -out rsa.key 2048
openssl ecparam -genkey -name prime256v1 -out ec.key
openssl genpkey -algorithm ed25519 -out pkcs8.key
authority=(req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
for kind in rsa ec pkcs8; do
    openssl "${authority[@]}" -subj "/CN=$kind root" -keyout root.key -out "$kind-root.pem"
    openssl "${authority[@]}" -subj /CN=middle -keyout middle.key -out middle.pem -CA "$kind-root.pem" -CAkey root.key
    openssl req -x509 -key "$kind.key" -subj /CN=leaf -addext "subjectAltName=IP:$1" -addext basicConstraints=CA:FALSE \
        -CA middle.pem -CAkey middle.key -out leaf.pem
    # As a Windows editor saves it.
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' leaf.pem middle.pem; } >"$kind-chain.pem"
done

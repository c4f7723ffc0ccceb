# deploy/make-certificates.sh ~/distsel-tls
# export TLS=~/distsel-tls DATA=/folder/with/stores RUN_AS="$(id -u):$(id -g)"
# docker compose -f deploy/compose.yaml up --build --scale worker=4
name: distsel

x-member: &member
  image: distsel
  user: ${RUN_AS:?the user and group that own the certificates}
  volumes:
    - ${TLS:?the folder from make-certificates.sh}:/tls:ro
    # The same path as on the host, so that the client and the workers agree on a store's place.
    - ${DATA:?the folder with the stores}:${DATA}:ro

services:
  scheduler:
    <<: *member
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
    # The dashboard has no login, so it is published on this machine only.
    ports: ["127.0.0.1:8786:8786", "127.0.0.1:8787:8787"]

  worker:
    <<: *member
    pull_policy: never
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "2", --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    restart: unless-stopped
    deploy:
      replicas: 2
      resources:
        limits: {cpus: "2", memory: 8G}

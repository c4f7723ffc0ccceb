# Build from the repository's root: docker build -f deploy/Dockerfile -t distsel .
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY distsel /src/distsel
RUN pip install --no-cache-dir "/src[all]" && rm -r /src
COPY deploy/with-tls.sh /usr/local/bin/

ENV NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /tmp
# Nothing starts without certificates in /tls.
ENTRYPOINT ["with-tls.sh", "/tls"]

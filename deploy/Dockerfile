# From the repository's root:  docker build -f deploy/Dockerfile -t moorage .
ARG BASE=python:3.11-slim
FROM ${BASE}

# For jobs on Kubernetes, the server clones repos itself.
ARG PACKAGES="git openssh-client"
RUN [ -z "$PACKAGES" ] || { apt-get update && apt-get install -y --no-install-recommends $PACKAGES \
    && rm -r /var/lib/apt/lists; }

COPY pyproject.toml constraints.txt README.md LICENSE /tmp/moorage/
COPY src /tmp/moorage/src
RUN python3 -m pip install --no-cache-dir --disable-pip-version-check \
        --constraint /tmp/moorage/constraints.txt '/tmp/moorage[aws,postgres]' \
    && rm -r /tmp/moorage \
    && echo moorage:x:10001:10001::/var/lib/moorage:/bin/sh >>/etc/passwd \
    && echo moorage:x:10001: >>/etc/group \
    && mkdir -p /var/lib/moorage/server && chown -R 10001:10001 /var/lib/moorage \
    && chmod 700 /var/lib/moorage/server

USER 10001:10001
ENV MOORAGE_HOME=/var/lib/moorage
VOLUME /var/lib/moorage
EXPOSE 3000 3001 2222
ENTRYPOINT ["moorage", "server", "--host", "0.0.0.0", "--port", "3000", "--console-port", "3001", "--ssh-port", "2222"]

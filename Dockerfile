# kovan's image, described in docs/image.md. BASE is Debian 12 or later; EXTRAS is empty, pandas, queue, mcp or all.
ARG BASE=docker.io/library/debian:trixie-slim
# The major version of n8n's own runner. Debian's Node is older, and gives other results in a few cases.
ARG NODE=docker.io/library/node:24-trixie-slim

FROM ${NODE} AS node

FROM ${BASE} AS system
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        busybox ca-certificates libatomic1 libseccomp2 libstdc++6 python3 tini \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && python3 -m compileall -q "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# npm builds the JavaScript sandbox, and serves `kovan integrations add`.
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
COPY --from=node /usr/local/LICENSE /usr/local/share/doc/node/
# The build fails here if this Node needs a library that BASE lacks.
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && node --version

FROM system AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends patch python3-venv
WORKDIR /source
COPY requirements-dev.txt ./
# uv takes versions and hashes from the lock file for just those packages that it installs.
RUN sed -n '/^uv==/,/[^\\]$/p' requirements-dev.txt > /tmp/uv.txt \
    && python3 -m venv /opt/tools \
    && /opt/tools/bin/pip install --no-cache-dir --require-hashes --requirement /tmp/uv.txt
ENV PATH=/opt/tools/bin:$PATH UV_LINK_MODE=copy UV_PYTHON=/usr/bin/python3
COPY . .
RUN --mount=type=cache,target=/root/.cache \
    uv build --wheel --build-constraints requirements-dev.txt --out-dir /wheel
ARG EXTRAS=
# Sandboxes cannot write .pyc files, and neither can anything else under a read-only root.
RUN --mount=type=cache,target=/root/.cache \
    uv venv /opt/kovan \
    && uv pip install --python /opt/kovan --constraints requirements-dev.txt pip "$(echo /wheel/*.whl)[$EXTRAS]" \
    && /opt/kovan/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/kovan/lib \
    && /opt/kovan/bin/python -I deploy/image/compile_guest.py

FROM system
LABEL org.opencontainers.image.title="kovan" \
      org.opencontainers.image.description="Runs untrusted JavaScript and Python for workflow engines"
COPY --from=build /opt/kovan /opt/kovan
COPY deploy/image/entrypoint deploy/image/healthcheck /usr/local/bin/
# The two links serve deployments of n8nio/runners that name its launcher, or probe it with wget.
RUN useradd --uid 1000 --user-group --no-create-home runner \
    && install -d -o runner -g runner /home/runner \
    && install -d -m 1777 /data \
    && ln -s entrypoint /usr/local/bin/task-runner-launcher \
    && ln -s /usr/bin/busybox /usr/local/bin/wget \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
ENV PATH=/opt/kovan/bin:$PATH LANG=C.UTF-8 KOVAN_HOME=/data N8N_LISTEN_ADDRESS=0.0.0.0 QUEUE_HEALTH_CHECK_ACTIVE=true
USER 1000:1000
WORKDIR /home/runner
EXPOSE 5680
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["healthcheck"]
ENTRYPOINT ["/usr/local/bin/entrypoint"]

# kovan with more packages. Build the image `kovan` first, and then, in this folder:
#   docker build --tag kovan-with-packages .
ARG KOVAN=kovan

FROM ${KOVAN}
USER root
RUN --mount=type=cache,target=/root/.npm \
    npm install --prefix /opt/libraries --save-exact --ignore-scripts --no-audit --no-fund lodash@4.18.1 papaparse@5.7.2
RUN pip install --no-cache-dir --only-binary :all: pyyaml==6.0.5
# Installing a package does not allow it. Python's are named as they are imported.
ENV KOVAN_LIBRARIES=/opt/libraries \
    NODE_FUNCTION_ALLOW_EXTERNAL=moment,lodash,papaparse \
    N8N_RUNNERS_EXTERNAL_ALLOW=yaml
USER 1000:1000

# kovan with more packages for Code nodes. Build the image `kovan` first, and then, in this folder:
#   docker build --tag kovan-with-packages .
ARG KOVAN=kovan
# The Node of kovan's image, so that npm picks native addons that suit it.
ARG NODE=docker.io/library/node:24-trixie-slim

FROM ${NODE} AS npm
WORKDIR /opt/libraries
RUN npm install --save-exact --ignore-scripts --no-audit --no-fund lodash@4.18.1 papaparse@5.7.2

FROM ${KOVAN}
USER root
RUN pip install --no-cache-dir --only-binary :all: pyyaml==6.0.5
COPY --from=npm /opt/libraries /opt/libraries
# Installing a package does not allow it. Python's are named as they are imported.
ENV KOVAN_LIBRARIES=/opt/libraries \
    NODE_FUNCTION_ALLOW_EXTERNAL=moment,lodash,papaparse \
    N8N_RUNNERS_EXTERNAL_ALLOW=yaml
USER 1000:1000

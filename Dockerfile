# Every program, for amd64 and arm64. `make image` builds the programs and then this.
# The base needs a glibc no older than the one that they were built against, and NVIDIA's libraries need one too.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
ARG TARGETARCH
COPY bin/linux-${TARGETARCH}/ /usr/local/bin/
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
USER 65532:65532

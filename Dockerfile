# One image for each binary. The build needs BuildKit, the default since Docker 23.
#
#   docker build --target github-sync --tag localhost/github-sync:0.1.0 .
#   docker build --target hookbridge --tag localhost/hookbridge:0.1.0 .

ARG BUILDER=docker.io/library/rust:1.100-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Locked, because builds for two platforms share the caches and write the same paths.
RUN --mount=type=cache,sharing=locked,target=/usr/local/cargo/registry \
    --mount=type=cache,sharing=locked,target=/src/target \
    cargo build --release --locked --package github-sync --package hookbridge \
    && install -D --target-directory /out target/release/github-sync target/release/hookbridge
# All that the binaries need around them: the C libraries they link to, CA certificates and two folders.
RUN mkdir /rootfs \
    && ldd /out/* | grep -o '/[^ ]*\.so[^ ]*' | sort -u | xargs cp --parents --target-directory /rootfs \
    && cp --parents /etc/ssl/certs/ca-certificates.crt /rootfs \
    && echo 'hosts: files dns' >/rootfs/etc/nsswitch.conf \
    && install -d -m 1777 /rootfs/tmp \
    && install -d -o 65532 -g 65532 /rootfs/data

FROM scratch AS base
COPY --from=build /rootfs /
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /data
VOLUME /data

FROM base AS hookbridge
COPY --from=build /out/hookbridge /usr/local/bin/
ENV BRIDGE_LISTEN=0.0.0.0:8787 BRIDGE_DATA=/data
EXPOSE 8787
ENTRYPOINT ["hookbridge"]
CMD ["serve"]

FROM base AS github-sync
COPY --from=build /out/github-sync /usr/local/bin/
ENV SYNC_STATE_FILE=/data/sync.db
EXPOSE 8080
ENTRYPOINT ["github-sync"]
CMD ["run"]

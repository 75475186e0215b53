FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --package mcpkeep-cli

# A release replaces this stage with a folder of the binaries that it has tested.
FROM scratch AS binaries
ARG TARGETARCH
COPY --from=build /source/target/dist/mcpkeep /$TARGETARCH/mcpkeep

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/mcpkeep mcpkeep
ARG TARGETARCH
COPY --from=binaries /$TARGETARCH/mcpkeep /usr/local/bin/
USER 10001:10001
ENV MCPKEEP_HOME=/var/lib/mcpkeep MCPKEEP_LISTEN=0.0.0.0:7420 MCPKEEP_LOG_FORMAT=json
VOLUME /var/lib/mcpkeep
EXPOSE 7420
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:7420/healthz"]
ENTRYPOINT ["mcpkeep"]
CMD ["serve"]

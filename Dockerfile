# See docs/deployment.md.
ARG BASE=debian:bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY deploy/install-packages.sh deploy/install-toolchain.sh /usr/local/bin/
RUN install-packages.sh build package
COPY . /src
WORKDIR /src
RUN cmake --preset release -DLEARND_TESTS=OFF >/dev/null \
 && cmake --build --preset release --parallel "$(nproc)" --target package \
 && cmake --install build/release --component runtime --prefix /out --strip \
 && dpkg-deb --field build/release/learnd_*.deb Depends >/depends \
 && rm -r build

FROM ${BASE}
# The libraries come first and by name, so that their layer outlives changes to the source.
COPY --from=build /depends /tmp/depends
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq --no-install-recommends \
      "$(cat /tmp/depends)" >/dev/null \
 && apt-get clean && rm -r /var/lib/apt/lists/* /tmp/depends \
 && useradd --uid 10001 --user-group --home-dir /var/lib/learnd --shell /usr/sbin/nologin learnd \
 && install -d -m 0700 -o learnd -g learnd /var/lib/learnd
COPY --from=build /out /usr/local

ENV LEARND_DATA_DIR=/var/lib/learnd/store \
    LEARND_CREDENTIALS=/var/lib/learnd/credentials \
    LEARND_LISTEN=0.0.0.0:7070 \
    LEARND_METRICS_LISTEN=0.0.0.0:9070
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# With a read-only root, this is also where SQLite puts temporary files.
WORKDIR /var/lib/learnd
VOLUME /var/lib/learnd
EXPOSE 7070 9070
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["learnd", "health"]
ENTRYPOINT ["learnd"]

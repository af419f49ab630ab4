# At the top of the clone: docker build --file packaging/Dockerfile --tag profiler .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --locked --release --package profiler-user --bin profiler -- -Ctarget-feature=+crt-static \
    && mkdir /out \
    && cp target/release/profiler LICENSE-APACHE LICENSE-MIT /etc/ssl/certs/ca-certificates.crt /out

# `cargo xtask package image` runs this stage alone, with a folder of its own in place of the first.
FROM scratch
COPY --from=build /out/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/LICENSE-APACHE /out/LICENSE-MIT /
COPY --from=build /out/profiler /usr/bin/profiler
WORKDIR /var/lib/profiler
ENTRYPOINT ["/usr/bin/profiler"]

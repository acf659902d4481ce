FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY client client
COPY server server
COPY tools tools
RUN python -m venv --without-pip /opt/trackscore \
    && python -m pip --python /opt/trackscore/bin/python install --no-cache-dir -c constraints.txt ".[service]"

FROM python:3.11-slim
COPY --from=build /opt/trackscore /opt/trackscore
COPY deploy/with-token.sh /opt/trackscore/
# A volume that is mounted on the folder takes over its owner.
RUN chmod 644 /opt/trackscore/with-token.sh && install -d -o 10001 -g 10001 -m 700 /var/lib/trackscore
ENV PATH=/opt/trackscore/bin:$PATH \
    TRACKSCORE_SERVER_HOST=0.0.0.0 \
    TRACKSCORE_SERVER_METRICS_PORT=9464
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["trackscore", "health"]
ENTRYPOINT ["/bin/sh", "/opt/trackscore/with-token.sh", "/var/lib/trackscore/token", "trackscore"]
CMD ["serve"]

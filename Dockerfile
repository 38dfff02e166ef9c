FROM python:3.13-slim AS build
WORKDIR /source
RUN python -m venv /opt/ledgerfold
COPY . .
RUN /opt/ledgerfold/bin/pip install --no-cache-dir --constraint constraints.txt '.[otel]'

FROM python:3.13-slim
COPY --from=build /opt/ledgerfold /opt/ledgerfold
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin ledgerfold
# A number, so that Kubernetes can tell that it is not root.
USER 10001
# Mount the folder with ledgerfold.toml here.
WORKDIR /project
ARG SOURCE_COMMIT BUILD_DATE
ENV PATH=/opt/ledgerfold/bin:$PATH HOST=0.0.0.0 PORT=4000 SOURCE_COMMIT=$SOURCE_COMMIT BUILD_DATE=$BUILD_DATE
EXPOSE 4000
# Not /ready, which fails for troubles that no restart mends. A worker serves no HTTP; see its check in compose.yaml.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["python", "-I", "-c", "import http.client, os; \
api = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT']), timeout=5); \
api.request('GET', '/health'); raise SystemExit(api.getresponse().status != 200)"]
ENTRYPOINT ["ledgerfold"]
CMD ["run"]

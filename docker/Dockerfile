# Build from the repository's root: docker build -f docker/Dockerfile -t headrace .
# Bytewax has no wheel for musl, so this cannot be Alpine.
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY storage storage
COPY connectors connectors
COPY flows flows
COPY query query
COPY headrace headrace
RUN python -m venv /opt/headrace && /opt/headrace/bin/pip install --no-cache-dir .

FROM python:3.12-slim-bookworm
COPY --from=build /opt/headrace /opt/headrace
RUN useradd --uid 10001 --no-create-home headrace && install -d -o headrace -m 700 /data
USER headrace
WORKDIR /data
# On this address the node asks for credentials. Its first start writes /data/admin.token.
ENV PATH=/opt/headrace/bin:$PATH HEADRACE_DATA=/data HEADRACE_HOST=0.0.0.0
VOLUME /data
EXPOSE 32149 1883
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["headrace", "status"]
ENTRYPOINT ["headrace"]
CMD ["start"]

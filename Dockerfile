FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/densecount && /opt/densecount/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm AS cpu
COPY --from=build /opt/densecount /opt/densecount
# The container's own interfaces; what is reachable from outside is set by the published port.
ENV PATH=/opt/densecount/bin:$PATH DENSECOUNT_HOST=0.0.0.0 DENSECOUNT_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['DENSECOUNT_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["densecount", "serve"]

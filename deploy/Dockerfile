# From the repository's root: docker build -f deploy/Dockerfile -t threadpage-bridge .
# BASE needs a shell, and Python 3.11 or newer with pip.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# EXTRAS=msk-iam adds what Amazon MSK with IAM needs.
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md requirements-dev.txt ./
COPY bridge bridge
# As constraints, the pins choose the tested versions and add no development package.
RUN python -m venv --without-pip /opt/bridge \
 && python -m pip --python /opt/bridge/bin/python install \
      --no-cache-dir --constraint requirements-dev.txt ".${EXTRAS:+[$EXTRAS]}"

FROM ${BASE}
COPY --from=build /opt/bridge /opt/bridge
# The embedded store's default folder is under /data.
RUN mkdir /data && chown 65532:65532 /data
ENV PATH=/opt/bridge/bin:$PATH XDG_DATA_HOME=/data PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["threadpage-bridge"]
CMD ["run"]

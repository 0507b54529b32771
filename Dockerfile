# One image for the operator and the sidecar. BASE_IMAGE is any Debian with python3 3.11 or later.
ARG BASE_IMAGE=python:3.11-slim-bookworm

# pip and the build backend live in /opt/build, which stays out of the final image.
FROM ${BASE_IMAGE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# Debian packages ensurepip apart from python3.
RUN python3 -c 'import ensurepip' 2>/dev/null \
    || { apt-get update && apt-get install --yes --no-install-recommends python3-venv; }
COPY image-requirements.txt /
# Root filesystems are read-only, so bytecode must be compiled now. It is unchecked because
# copying between stages need not preserve the sources' timestamps.
RUN python3 -m venv /opt/build \
    && /opt/build/bin/pip install hatchling \
    && python3 -m venv --without-pip /opt/gangkeeper \
    && /opt/build/bin/pip --python /opt/gangkeeper/bin/python \
        install --no-compile --requirement /image-requirements.txt \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/gangkeeper/lib

FROM dependencies AS project
COPY . /source
RUN /opt/build/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /wheel /source \
    && /opt/build/bin/pip --python /opt/gangkeeper/bin/python \
        install --no-deps --no-compile --root /staged /wheel/*.whl \
    && python3 -m compileall -q --invalidation-mode checked-hash -s /staged -p / /staged

FROM ${BASE_IMAGE}
# kopf looks up the name of its user.
RUN echo "gangkeeper:x:65532:65532::/nonexistent:/usr/sbin/nologin" >>/etc/passwd \
    && echo "gangkeeper:x:65532:" >>/etc/group
# The official Python images ship the standard library without bytecode.
RUN python3 -c 'import compileall, re, sysconfig; \
compileall.compile_dir(sysconfig.get_path("stdlib"), rx=re.compile("/tests?/"), quiet=1)'
COPY --from=dependencies /opt/gangkeeper /opt/gangkeeper
COPY --from=project /staged/opt/gangkeeper /opt/gangkeeper
ENV PATH=/opt/gangkeeper/bin:${PATH} PYTHONUNBUFFERED=1
USER 65532:65532
CMD ["gangkeeper-operator"]

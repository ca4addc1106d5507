# From the repository's root: docker build -f deploy/Dockerfile -t cogpath .

FROM python:3.11-bookworm AS build
RUN python -m venv /opt/cogpath
COPY . /source
# The lock file only pins versions here. It also lists the development tools, which stay out.
RUN /opt/cogpath/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[dask]'

FROM python:3.11-slim-bookworm
RUN useradd --create-home --uid 1000 cogpath && install -d -o cogpath -m 700 /data
COPY --from=build /opt/cogpath /opt/cogpath
ENV PATH=/opt/cogpath/bin:$PATH COGPATH_WAREHOUSE=/data/warehouse PREFECT_HOME=/data/prefect DO_NOT_TRACK=1
USER cogpath
WORKDIR /data
VOLUME /data
EXPOSE 4200
ENTRYPOINT ["cogpath"]
# Every address of the container. Publish the port on the host's loopback only, as compose.yaml does.
CMD ["serve", "--host", "0.0.0.0"]

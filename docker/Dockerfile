# docker build -f docker/Dockerfile --build-arg ENGINES="tirx mlir" -t passwire .
FROM python:3.11-slim-bookworm AS build
ARG ENGINES=tirx
COPY . /source
RUN /source/docker/install.sh /opt/passwire $ENGINES

FROM python:3.11-slim-bookworm
# The compiler links libraries, and libseccomp confines workers.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ libseccomp2 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/passwire passwire \
    && install -d -m 700 -o passwire -g passwire /var/lib/passwire
COPY --from=build /opt/passwire /opt/passwire
ENV PATH=/opt/passwire/bin:$PATH PASSWIRE_HOST=0.0.0.0 PASSWIRE_DATA_DIR=/var/lib/passwire
USER 10001
WORKDIR /tmp
EXPOSE 8470 8471
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "/opt/passwire/bin/healthcheck.py"]
ENTRYPOINT ["tini", "--", "/opt/passwire/bin/start.sh"]
CMD ["passwire", "serve"]

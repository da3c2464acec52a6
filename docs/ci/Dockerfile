# Build from your project's root. It expects Viaduct's sources in third_party/viaduct.
FROM debian:12
COPY third_party/viaduct /opt/viaduct
RUN /opt/viaduct/scripts/install-packages build && make -C /opt/viaduct
ENV PATH=/opt/viaduct/build/bin:$PATH

RUN useradd --create-home tester
COPY --chown=tester . /home/tester/project
USER tester
WORKDIR /home/tester/project
RUN make
CMD ["viaduct", "run", "--check", "--require-traffic", "make", "test"]

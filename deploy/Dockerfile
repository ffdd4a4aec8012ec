# tenon serve as a container. From the project's root: docker build -f deploy/Dockerfile -t tenon .
FROM debian:12-slim AS build
COPY . /tenon
WORKDIR /tenon
RUN scripts/install-packages build && apt-get install --yes --no-install-recommends make \
    && cmake -S . -B /build && cmake --build /build --parallel "$(nproc)" --target tenon

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libssl3 libzstd1 libyajl2 \
    libyaml-0-2 libjpeg62-turbo libpng16-16 libzip4 libmicrohttpd12 && rm -rf /var/lib/apt/lists
COPY --from=build /build/tenon /usr/local/bin/
USER 1000
EXPOSE 8080
ENTRYPOINT ["tenon"]

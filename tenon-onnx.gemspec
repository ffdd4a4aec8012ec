# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "tenon-onnx"
  spec.version = File.read(File.join(__dir__, "include/tenon.h"))[/TN_VERSION "(.+)"/, 1]
  spec.summary = "Convert MLX Graph IR to ONNX, with a preflight that can be trusted"
  spec.authors = ["The tenon authors"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.0"
  spec.metadata["rubygems_mfa_required"] = "true"

  sources = ["{bindings/ruby,cmake,include,src,targets}/**/*.*", "CMakeLists.txt", "LICENSE"]
  spec.files = Dir.glob(sources, base: __dir__)
  spec.require_paths = ["bindings/ruby/lib"]
  spec.extensions = ["bindings/ruby/ext/extconf.rb"]
  spec.add_dependency "fiddle", "~> 1.0"
end

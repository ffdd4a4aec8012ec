# frozen_string_literal: true

# Builds libtenon with CMake when the gem is installed. Ruby's own headers are not needed.

require "etc"
require "fileutils"
require "tmpdir"

def cmake(*arguments)
  succeeded = system("cmake", *arguments)
  abort "tenon needs CMake: apt-get install cmake, or brew install cmake" if succeeded.nil?
  exit 1 unless succeeded
end

Dir.mktmpdir do |build|
  cmake "-S", File.expand_path("../../..", __dir__), "-B", build, "-DTENON_CLI=OFF"
  cmake "--build", build, "--target", "tenon_shared", "--parallel", Etc.nprocessors.to_s
  FileUtils.cp Dir.glob("#{build}/libtenon.{so,dylib}"), File.expand_path("../lib/tenon", __dir__)
end

File.write("Makefile", "all install clean:\n") # RubyGems runs make next

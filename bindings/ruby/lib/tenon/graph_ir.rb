# frozen_string_literal: true

require "fileutils"
require "json"
require_relative "library"

module Tenon
  # Checks and converts MLX Graph IR: a Hash, a path, an object with `read`, or JSON text.
  module GraphIR
    LONGEST_PATH = 4096

    class << self
      def report_json(ir_source)
        Library.check(source(ir_source), format: "compat-report").chomp
      end

      def onnx_json(ir_source, opset, model_name)
        options = conversion(opset, model_name).merge(output_format: "json")
        Library.convert(source(ir_source), nil, options).chomp
      end

      # Gives the path written.
      def write_onnx(target_path, ir_source, opset, model_name, external_data)
        path = target(target_path)
        options = conversion(opset, model_name).merge(output_format: "onnx")
        options.merge!(external(path, *external_data))
        make_folder(File.dirname(path))
        Library.convert(source(ir_source), path, options)
        path
      end

      def require_boolean(name, value)
        raise TypeError, "#{name} must be true or false" unless [true, false].include?(value)
      end

      def target(path)
        if path.is_a?(IO) || (path.respond_to?(:write) && !path.respond_to?(:to_path))
          raise ArgumentError, "target_path must be a path, not an IO object"
        end

        path = File.path(path)
        path == File.basename(path) ? File.absolute_path(path) : path
      end

      private

      def source(given)
        case given
        when Hash then text(JSON.generate(given, allow_nan: true, max_nesting: false))
        when String then path?(given) ? file(given) : text(given)
        when IO then text(given.read)
        else source_like(given)
        end
      end

      def source_like(given)
        return file(given.to_path) if given.respond_to?(:to_path)
        return text(given.read) if given.respond_to?(:read)

        raise TypeError, "ir_source must be a Hash, a path, an IO or JSON text, not #{given.class}"
      end

      def path?(string)
        return false if string.bytesize >= LONGEST_PATH || string.b.include?("\0")

        File.file?(string) || string.b.match?(/\A[^{]*\.json\z/) # so that a missing file is named
      end

      def file(path) = Library::Source.new(path: path)

      def text(json) = Library::Source.new(bytes: json)

      def conversion(opset, model_name)
        raise Error, "opset must be above 0, not #{opset}" unless Integer(opset).positive?
        raise Error, "model_name must not be empty" if model_name.to_s.empty?

        { opset: opset, model_name: model_name }
      end

      def external(path, wanted, name, threshold)
        require_boolean("external_data", wanted)
        raise Error, "external_data_size_threshold must not be negative" if threshold.negative?
        return {} unless wanted

        if name && File.basename(name) != File.path(name)
          raise ArgumentError, "external_data_file must be a file name, without a folder"
        end

        { external_data: true, external_data_threshold: threshold,
          external_data_file: name || "#{File.basename(path, '.*')}.data" }
      end

      def make_folder(folder)
        FileUtils.mkdir_p(folder)
      rescue SystemCallError => e
        raise Error, "cannot make the folder #{folder}: #{e.message}"
      end
    end
  end
end

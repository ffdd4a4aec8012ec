# frozen_string_literal: true

require_relative "graph_ir"

module MLX
  # The mlx gem's interface for exporting to ONNX, with tenon doing the conversion.
  module ONNX
    ONNX_VERSION = 1 unless const_defined?(:ONNX_VERSION, false)

    # The same functions, with every parameter positional.
    module Native
      class UnsupportedError < RuntimeError; end
    end
  end
end

module Tenon
  # Prepended to the modules above, so that these conversions win while the mlx gem still traces.
  module ONNX
    UNSUPPORTED = "[ir.lowering] unsupported"
    NEEDS_MLX = 'tracing a function needs the mlx gem: install it and require "mlx". ' \
                "Graph IR that is already exported converts without it."

    # Turns the library's errors into the classes that the mlx gem raises.
    def self.lowering(unsupported_class)
      yield
    rescue Error => e
      raise e.message unless e.status == Error::UNSUPPORTED

      message = e.message.include?(UNSUPPORTED) ? e.message : "#{UNSUPPORTED}: #{e.message}"
      raise unsupported_class, message
    end

    # The functions of MLX::ONNX.
    module Functions
      def export_graph_ir(fun, *args, shapeless: false, **kwargs)
        GraphIR.require_boolean("shapeless", shapeless)
        defined?(super) ? super : raise(NEEDS_MLX)
      end

      def export_graph_ir_json(fun, *args, shapeless: false, **kwargs)
        GraphIR.require_boolean("shapeless", shapeless)
        defined?(super) ? super : raise(NEEDS_MLX)
      end

      def export_onnx_compatibility_report(fun, *args, shapeless: false, **kwargs)
        graph = export_graph_ir(fun, *args, shapeless: shapeless, **kwargs)
        JSON.parse(MLX::ONNX::Native.ir_compatibility_report_json(graph))
      end

      def export_onnx_json(fun, *args, opset: 18, model_name: "mlx_graph", **trace)
        graph = export_graph_ir(fun, *args, **trace)
        graph_ir_to_onnx_json(graph, opset: opset, model_name: model_name)
      end

      def export_onnx(target_path, fun, *args, **options)
        names = %i[opset model_name external_data external_data_file external_data_size_threshold]
        path = GraphIR.target(target_path)
        GraphIR.require_boolean("external_data", options.fetch(:external_data, false))
        graph = export_graph_ir(fun, *args, **options.except(*names))
        graph_ir_to_onnx(path, graph, **options.slice(*names))
      end

      def graph_ir_to_onnx_json(ir_source, opset: 18, model_name: "mlx_graph")
        ONNX.lowering(NotImplementedError) { GraphIR.onnx_json(ir_source, opset, model_name) }
      end

      def graph_ir_to_onnx(target_path, ir_source, opset: 18, model_name: "mlx_graph",
                           external_data: false, external_data_file: nil,
                           external_data_size_threshold: 1024)
        external = [external_data, external_data_file, external_data_size_threshold]
        ONNX.lowering(NotImplementedError) do
          GraphIR.write_onnx(target_path, ir_source, opset, model_name, external)
        end
      end
    end

    # The functions of MLX::ONNX::Native.
    module NativeFunctions
      UnsupportedError = MLX::ONNX::Native::UnsupportedError

      def export_graph_ir(fun, args, kwargs, shapeless)
        defined?(super) ? super : raise(NEEDS_MLX)
      end

      def export_graph_ir_json(fun, args, kwargs, shapeless)
        defined?(super) ? super : raise(NEEDS_MLX)
      end

      def export_onnx_compatibility_report(fun, args, kwargs, shapeless)
        JSON.parse(ir_compatibility_report_json(export_graph_ir(fun, args, kwargs, shapeless)))
      end

      def export_onnx_json(fun, args, kwargs, shapeless, opset, model_name)
        graph_ir_to_onnx_json(export_graph_ir(fun, args, kwargs, shapeless), opset, model_name)
      end

      def export_onnx(target_path, fun, args, kwargs, shapeless, *conversion)
        graph_ir_to_onnx(target_path, export_graph_ir(fun, args, kwargs, shapeless), *conversion)
      end

      def graph_ir_to_onnx_json(ir_source, opset, model_name)
        ONNX.lowering(UnsupportedError) { GraphIR.onnx_json(ir_source, opset, model_name) }
      end

      def graph_ir_to_onnx(target_path, ir_source, opset, model_name, external_data,
                           external_data_file, external_data_size_threshold)
        external = [external_data, external_data_file, external_data_size_threshold]
        ONNX.lowering(UnsupportedError) do
          GraphIR.write_onnx(target_path, ir_source, opset, model_name, external)
        end
      end

      def ir_compatibility_report_json(ir_source)
        ONNX.lowering(UnsupportedError) { GraphIR.report_json(ir_source) }
      end
    end

    MLX::ONNX.singleton_class.prepend(Functions)
    MLX::ONNX::Native.singleton_class.prepend(NativeFunctions)
  end
end

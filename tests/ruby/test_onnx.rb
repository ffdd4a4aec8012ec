# frozen_string_literal: true

require "minitest/autorun"
require "open3"
require "pathname"
require "stringio"
require "tmpdir"
require "tenon/onnx"

# MLX::ONNX, on graphs that are written here.
class ONNXTest < Minitest::Test
  Native = MLX::ONNX::Native

  def tensor(name, shape) = { "name" => name, "shape" => shape, "dtype" => "float32" }

  def graph(operator = "Add", inputs = %w[A B])
    { "ir_version" => 1, "shapeless" => false, "inputs" => [tensor("A", [20, 20])],
      "keyword_inputs" => [], "outputs" => [tensor("C", [20, 20])],
      "constants" => [tensor("B", [20, 20]).merge("values" => (1..400).map(&:to_f))],
      "nodes" => [{ "op" => operator, "inputs" => inputs, "outputs" => ["C"], "arguments" => [] }] }
  end

  def unsupported = graph("Cholesky", ["A"])

  def setup = (@folder = Pathname(Dir.mktmpdir))

  def teardown = @folder.rmtree

  def test_the_report_gates_conversion
    reports = [graph, unsupported].map { Native.ir_compatibility_report_json(_1) }
    ready, blocked = reports.map { JSON.parse(_1) }
    assert_equal "webgpu_compat_report_v1", ready["format"]
    assert ready["ready_for_stub_conversion"]
    refute blocked["ready_for_stub_conversion"]
    assert_equal ["Cholesky"], blocked["unsupported_ops"]
  end

  def test_json_form
    stub = JSON.parse(MLX::ONNX.graph_ir_to_onnx_json(graph, opset: 17, model_name: "größe"))
    assert_equal ["onnx_stub_v1", 17], stub.values_at("format", "opset")
    assert_equal "größe", stub["graph"]["name"]
    assert_equal ["Add"], stub["graph"]["nodes"].map { _1["op_type"] }
  end

  def test_every_kind_of_source_gives_the_same_model
    text = JSON.generate(graph)
    path = (@folder / "graph.json").tap { _1.write(text) }
    sources = [graph, text, path, path.to_s, StringIO.new(text), path.open]
    assert_equal 1, sources.map { MLX::ONNX.graph_ir_to_onnx_json(_1) }.uniq.size
  end

  def test_parent_folders_are_made_and_a_bare_name_comes_back_absolute
    nested = @folder / "a/b/model.onnx"
    assert_equal nested.to_s, MLX::ONNX.graph_ir_to_onnx(nested, graph)
    assert_includes nested.binread, (1..400).to_a.pack("e*")
    written = Dir.chdir(@folder) { MLX::ONNX.graph_ir_to_onnx("model.onnx", graph) }
    assert_equal (@folder / "model.onnx").realpath.to_s, written
  end

  def test_external_data_is_written_only_when_a_tensor_goes_there
    MLX::ONNX.graph_ir_to_onnx(@folder / "big.onnx", graph, external_data: true)
    MLX::ONNX.graph_ir_to_onnx(@folder / "small.onnx", graph,
                               external_data: true, external_data_size_threshold: 2000)
    assert_equal (1..400).to_a.pack("e*"), (@folder / "big.data").binread
    refute_path_exists @folder / "small.data"
  end

  def test_unsupported_operators
    error = assert_raises(NotImplementedError) { MLX::ONNX.graph_ir_to_onnx_json(unsupported) }
    assert_match(/\[ir.lowering\] unsupported.*Cholesky/m, error.message)
    assert_raises(Native::UnsupportedError) { Native.graph_ir_to_onnx_json(unsupported, 18, "m") }
  end

  def test_bad_sources_and_options
    ["{", "", @folder / "absent.json", graph.except("nodes")].each do |source|
      assert_raises(RuntimeError) { MLX::ONNX.graph_ir_to_onnx_json(source) }
    end
    [{ opset: 0 }, { model_name: "" }, { external_data_size_threshold: -1 }].each do |options|
      assert_raises(RuntimeError) { MLX::ONNX.graph_ir_to_onnx(@folder / "m", graph, **options) }
    end
  end

  def test_wrong_kinds_of_argument
    path = @folder / "model.onnx"
    assert_raises(ArgumentError) { MLX::ONNX.graph_ir_to_onnx(StringIO.new, graph) }
    assert_raises(TypeError) { MLX::ONNX.graph_ir_to_onnx(path, graph, external_data: 1) }
    assert_raises(TypeError) { MLX::ONNX.export_onnx_json(proc {}, shapeless: nil) }
    assert_raises(ArgumentError) do
      MLX::ONNX.graph_ir_to_onnx(path, graph, external_data: true, external_data_file: "../w")
    end
  end

  def test_tracing_asks_for_the_mlx_gem
    error = assert_raises(RuntimeError) { MLX::ONNX.export_onnx_compatibility_report(proc {}) }
    assert_includes error.message, "needs the mlx gem"
  end

  # Stands in for the mlx gem, which has a tracer and a converter of its own.
  STAND_IN = <<~RUBY
    module MLX; module ONNX
      def self.export_graph_ir(fun, *args, shapeless: false, **kwargs) = fun.call(*args, **kwargs)
      def self.export_onnx(*) = raise("the other converter ran")
    end; end
  RUBY

  EXPORT = <<~RUBY
    trace = ->(text, scale:) { JSON.parse(text) if scale == 2 }
    print MLX::ONNX.export_onnx_compatibility_report(trace, ARGV[0], scale: 2)["total_nodes"]
    MLX::ONNX.export_onnx(ARGV[1], trace, ARGV[0], scale: 2, model_name: "traced")
  RUBY

  def test_the_trace_comes_from_the_mlx_gem_whichever_loads_first
    [STAND_IN, "require 'tenon'"].permutation.with_index do |loads, index|
      path = @folder / "#{index}.onnx"
      output, = Open3.capture2e(RbConfig.ruby, "-I", $LOAD_PATH.join(":"), "-e",
                                [*loads, EXPORT].join("\n"), JSON.generate(graph), path.to_s)
      assert_equal "1", output
      assert_includes path.binread, "traced"
    end
  end
end

# frozen_string_literal: true

require "fiddle"

module Tenon
  # A failure of the C library. `status` is its tn_status.
  class Error < RuntimeError
    UNSUPPORTED = 5

    attr_reader :status

    def initialize(message = nil, status = nil)
      super(message)
      @status = status
    end
  end

  # Calls the tools of tenon.h.
  module Library
    # A model for a tool to read: a file, or its content.
    Source = Struct.new(:path, :bytes, keyword_init: true)

    POINTER = Fiddle::TYPE_VOIDP
    STATUS = Fiddle::TYPE_INT
    VOID = Fiddle::TYPE_VOID
    MESSAGE_OFFSET = Fiddle::SIZEOF_INT
    ERROR_SIZE = MESSAGE_OFFSET + 4096

    # The types of the parameters, and of the result.
    SIGNATURES = {
      options_create: [[], POINTER],
      options_free: [[POINTER], VOID],
      options_set: [[POINTER] * 4, STATUS],
      options_on_note: [[POINTER] * 3, VOID],
      check: [[POINTER, Fiddle::TYPE_SIZE_T, POINTER, POINTER, POINTER], STATUS],
      convert: [[POINTER] * 5, STATUS],
      report_content: [[POINTER] * 2, POINTER],
      report_free: [[POINTER], VOID]
    }.freeze

    ON_NOTE = Fiddle::Closure::BlockCaller.new(VOID, [POINTER] * 2) do |_, note|
      warn "tenon: #{note.to_s.force_encoding(Encoding::UTF_8)}"
    end

    class << self
      def check(source, options)
        report(:check, source, 1, options)
      end

      # With no path, the result is the converted model.
      def convert(source, path, options)
        report(:convert, source, path && terminated(path), options)
      end

      private

      def report(tool, source, argument, settings)
        out = buffer("\0" * Fiddle::SIZEOF_VOIDP)
        options = function(:options_create).call
        configure(options, settings)
        with_struct(source) { |model| call(tool, model, argument, options, out) }
        function(:report_content).call(out.ptr, nil).to_s.force_encoding(Encoding::UTF_8)
      ensure
        function(:report_free).call(out.ptr) if options
        function(:options_free).call(options) if options
      end

      def configure(options, settings)
        function(:options_on_note).call(options, ON_NOTE, nil)
        settings.compact.each do |name, value|
          call(:options_set, options, terminated(name.to_s.tr("_", "-")), terminated(value.to_s))
        end
      end

      def with_struct(source)
        path = source.path && terminated(source.path)
        bytes = source.bytes && buffer(source.bytes)
        yield buffer([path.to_i, bytes.to_i, source.bytes&.bytesize || 0].pack("J3"))
      ensure
        [path, bytes].compact.each(&:call_free)
      end

      def call(name, *arguments)
        error = Fiddle::Pointer.malloc(ERROR_SIZE, Fiddle::RUBY_FREE)
        status = function(name).call(*arguments, error)
        return if status.zero?

        raise Error.new((error + MESSAGE_OFFSET).to_s.force_encoding(Encoding::UTF_8), status)
      end

      # A copy outside Ruby's heap, where the garbage collector cannot move it during a call.
      def buffer(bytes)
        copy = Fiddle::Pointer.malloc(bytes.bytesize + 1, Fiddle::RUBY_FREE)
        copy[0, bytes.bytesize] = bytes
        copy[bytes.bytesize] = 0
        copy
      end

      def terminated(text)
        raise ArgumentError, "#{text.inspect} has a zero byte in it" if text.include?("\0")

        buffer(text)
      end

      def function(name)
        @functions ||= {}
        @functions[name] ||= Fiddle::Function.new(handle["tn_#{name}"], *SIGNATURES.fetch(name))
      end

      # Looks in the installed gem, and otherwise in the build folder of a checkout.
      def handle
        @handle ||= Fiddle.dlopen(ENV.fetch("TENON_LIBRARY") do
          found = Dir.glob("{.,../../../../build}/libtenon.{so,dylib}", base: __dir__).first
          raise LoadError, "libtenon is not built; install the gem, or run make" unless found

          File.expand_path(found, __dir__)
        end)
      end
    end
  end
end

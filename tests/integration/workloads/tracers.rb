# frozen_string_literal: true

# The real tracers behind one interface. Neither sends anything anywhere.
require_relative 'helper'

# The datadog gem.
class DatadogTracer
  # Takes the place of the writer, which would upload.
  class Discard
    def write(_trace); end
    def stop; end
  end

  def initialize
    # Only its uploads and its own profiler need these libraries, which are in C.
    $LOADED_FEATURES.push('msgpack.rb', 'libdatadog.rb')
    ENV.update('DD_INSTRUMENTATION_TELEMETRY_ENABLED' => 'false', 'DD_REMOTE_CONFIGURATION_ENABLED' => 'false',
               'DD_CRASHTRACKING_ENABLED' => 'false', 'DD_TRACE_STARTUP_LOGS' => 'false',
               'DD_TRACE_AGENT_URL' => "unix://#{Dir.pwd}/nobody")
    require 'datadog'
    # Each time leaves another context in the fiber.
    2.times { Datadog.configure { |config| config.tracing.writer = Discard.new } }
  end

  # Yields the trace's id and the span's.
  def span(name, served: false, parent: nil)
    type = { true => 'web', job: 'worker' }.fetch(served, 'custom')
    parent &&= Datadog::Tracing::TraceDigest.new(trace_id: parent, span_id: 7)
    Datadog::Tracing.trace('work', resource: name, type: type, continue_from: parent) do |span|
      yield format('%032x', span.trace_id), span.id
    end
  end

  def rename(name)
    Datadog::Tracing.active_trace.resource = name
  end

  def span_class
    Datadog::Tracing::SpanOperation
  end
end

# The opentelemetry-sdk gem.
class OtelTracer
  def initialize
    require 'opentelemetry/sdk'
    @tracer = OpenTelemetry::SDK::Trace::TracerProvider.new.tracer('test')
  end

  def span(name, served: false, parent: nil)
    OpenTelemetry::Context.with_current(parent ? remote(parent) : OpenTelemetry::Context.current) do
      @tracer.in_span(name, kind: { true => :server, job: :consumer }.fetch(served, :internal)) do |span|
        Thread.current[:root] = span if served
        yield span.context.hex_trace_id, span.context.span_id.unpack1('q>')
      end
    end
  end

  def rename(name)
    Thread.current[:root].name = name
  end

  def span_class
    OpenTelemetry::SDK::Trace::Span
  end

  private

  # As a propagator makes it, among so many other values that the context's hash is a large one.
  def remote(trace_id)
    ids = OpenTelemetry::Trace::SpanContext.new(trace_id: [format('%032x', trace_id)].pack('H*'), remote: true,
                                                trace_flags: OpenTelemetry::Trace::TraceFlags::SAMPLED)
    others = Array.new(12) { |number| [OpenTelemetry::Context.create_key("other #{number}"), number] }.to_h
    OpenTelemetry::Trace.context_with_span(OpenTelemetry::Trace.non_recording_span(ids),
                                           parent_context: OpenTelemetry::Context.current.set_values(others))
  end
end

# OpenTelemetry's API, with the datadog gem behind it.
class BridgeTracer < OtelTracer
  def initialize
    super
    @datadog = DatadogTracer.new
    require 'datadog/opentelemetry'
    OpenTelemetry::SDK.configure
    @tracer = OpenTelemetry.tracer_provider.tracer('test')
  end

  # Every third span is made with the gem's own API.
  def span(name, served: false, parent: nil, &block)
    @count = @count.to_i + 1
    return @datadog.span(name, &block) if name == 'step' && (@count % 3).zero?

    super(name, served: served, parent: parent) do |_, span|
      yield format('%032x', Datadog::Tracing.active_trace.id), span
    end
  end

  private

  def remote(trace_id)
    OpenTelemetry.propagation.extract({ 'traceparent' => format('00-%032x-0000000000000007-01', trace_id) })
  end
end

KINDS = { 'datadog' => DatadogTracer, 'bridge' => BridgeTracer }.freeze
TRACERS = ENV.fetch('TRACERS').split.map { |name| KINDS.fetch(name, OtelTracer).new }
TRACER = TRACERS.first
SPANS = {}

# Names the thread for the innermost span, so that each sample says by itself which ids it should have.
def within(case_name, endpoint, trace, root, span)
  Thread.current.name = "#{case_name} #{span}"
  SPANS[Thread.current.name] = { 'trace id' => trace, 'local root span id' => root, 'span id' => span,
                                 'trace endpoint' => endpoint }
  yield
end

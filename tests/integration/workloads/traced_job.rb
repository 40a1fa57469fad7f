# frozen_string_literal: true

# A job under the datadog gem, which is configured in code and sends its traces to DD_TRACE_AGENT_URL.
require_relative 'helper'
%w[INSTRUMENTATION_TELEMETRY REMOTE_CONFIGURATION CRASHTRACKING].each { |name| ENV["DD_#{name}_ENABLED"] = 'false' }
require 'datadog'

Datadog.configure do |config|
  config.service = 'shop'
  config.env = 'prod'
  config.version = '7'
  config.diagnostics.startup_logs.enabled = false
end

def job(name)
  Datadog::Tracing.trace('job', resource: name, type: 'worker') { Datadog::Tracing.trace('step') { burn(0.3) } }
end

job('InvoiceJob')
Process.wait(fork { job('MailJob') })

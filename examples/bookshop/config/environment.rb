# frozen_string_literal: true

require 'logger'
require 'securerandom'
require 'rails'
require 'active_record/railtie'
require 'action_controller/railtie'

module Bookshop
  # The settings of a production app that writes no files.
  class Application < Rails::Application
    config.load_defaults Rails::VERSION::STRING.to_f
    config.root = File.expand_path('..', __dir__)
    config.cache_classes = true
    config.eager_load = true
    config.cache_store = :null_store
    config.secret_key_base = SecureRandom.hex(64)
    config.logger = Logger.new($stderr)
    config.log_level = :warn
    config.action_controller.allow_forgery_protection = false
  end
end

Rails.application.initialize!

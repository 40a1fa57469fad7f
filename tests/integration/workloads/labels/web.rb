# frozen_string_literal: true

# Rails, Sinatra and Grape in a threaded Puma. Whatever a client chooses has "secret" in it. Usage: web.rb ROUNDS
ENV['RAILS_ENV'] = ENV['RACK_ENV'] = 'production'
require_relative 'routes'
%w[logger fileutils net/http rails action_controller/railtie active_job/railtie grape puma puma/server].each do |name|
  require name
end

FileUtils.mkdir_p('app/views/orders')
File.write('app/views/orders/index.html.erb', '<% work %>')

# Works before a request is routed, and after its action.
class Gate
  def initialize(app)
    @app = app
  end

  def call(env)
    burn(0.001)
    @app.call(env).tap { burn(0.001) }
  end
end

# The Rails app.
class Store < Rails::Application
  config.root = Dir.pwd
  config.eager_load = false
  config.cache_classes = true
  config.secret_key_base = 'x' * 32
  config.logger = Logger.new(nil)
  config.middleware.use Gate
end
Store.initialize!

# Runs inside a request.
class ReceiptJob < ActiveJob::Base
  def perform
    work
  end
end

# Its index has a view and no method.
class OrdersController < ActionController::Base
  before_action(only: :edit) { work && head(:forbidden) }

  def edit; end

  def show
    ReceiptJob.perform_now
    head :ok
  end

  def destroy
    raise 'broken' if work
  end
end

module Admin
  # Has no views.
  class UsersController < ActionController::API
    def show
      work && head(:ok)
    end
  end
end

# The Grape app.
class Catalog < Grape::API
  namespace(:items) { get(':id') { work && 'ok' } }
end

Store.routes.draw do
  %w[index show edit destroy].each { |action| get "orders/#{action}" => "orders##{action}" }
  get 'admin/users/:id' => 'admin/users#show'
  mount Kiosk => '/kiosk'
  mount Catalog => '/catalog'
end

# For each path, its endpoint and its status. The last two go past Rails.
PATHS = {
  '/orders/index' => ['OrdersController#index', 200], '/orders/show' => ['OrdersController#show', 200],
  '/orders/edit' => ['OrdersController#edit', 403], '/orders/destroy' => ['OrdersController#destroy', 500],
  '/admin/users/secret' => ['Admin::UsersController#show', 200], '/secret' => ['', 404],
  '/kiosk/sweets/secret' => ['GET /sweets/*', 200], '/catalog/items/secret' => ['GET /items/:id', 200],
  '/papers/secret' => ['GET /papers/:id', 200], '/items/secret' => ['GET /items/:id', 200]
}.freeze
APPS = { 'papers' => Kiosk, 'items' => Catalog }.freeze

app = lambda do |env|
  inside(PATHS.fetch(env['PATH_INFO']).first) { APPS.fetch(env['PATH_INFO'][/\w+/], Store).call(env) }
end
server = Puma::Server.new(app, (Puma::Events.stdio if Puma::Events.respond_to?(:stdio)), min_threads: 4, max_threads: 4)
port = server.add_tcp_listener('127.0.0.1', 0).addr[1]
server.run

visit = lambda do |paths|
  Net::HTTP.start('127.0.0.1', port, nil) do |http|
    paths.each do |path|
      reply = http.get("#{path}?action=secret&controller=secret")
      raise "#{path} gave #{reply.code}" unless reply.code.to_i == PATHS[path].last
    end
  end
end
visit.call(PATHS.keys)
Array.new(4) do |seed|
  Thread.new { visit.call((PATHS.keys * Integer(ARGV[0])).shuffle(random: Random.new(seed))) }
end.each(&:join)
tell(PATHS.values.map(&:first).uniq)

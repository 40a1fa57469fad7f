# The rules that name requests and jobs from their stacks. They are built into rbprof-bpf. A file for --label-rules has
# the same form, and docs/label-rules.md explains it.
version: 1
rules:
  # A Rack app. Its frameworks note the route in `env`. The outermost of these frames is the request, so the
  # middleware's time is part of it.
  - method:
      - Puma::Request#handle_request
      - Puma::Response#handle_request
      - Unicorn::HttpServer#process_client
      - Pitchfork::HttpServer#process_client
      - Protocol::Rack::Adapter::Generic#call
      - Protocol::Rack::Adapter::Rack2#call
      - Protocol::Rack::Adapter::Rack3#call
      - Rails::Engine#call
      - ActionDispatch::Routing::RouteSet#call
      - Sinatra::Base.call
      - Sinatra::Wrapper#call
      - Sinatra::Base#call
      - Grape::API::Instance.call
      - Grape::API::Instance#call
      - Grape::Endpoint#call
    request: env
    label: endpoint
    value:
      # An action that a route's :action segment took from the path is no literal.
      - '{env["action_controller.instance"].class}#{env["action_controller.instance"].@_action_name.literal}'
      - '{env["sinatra.route"]}'
      - '{env["grape.routing_args"][:route_info].@request_method} {env["grape.routing_args"][:route_info].@pattern.@origin}'
      - '{env["grape.routing_args"][:route_info].@options[:method]} {env["grape.routing_args"][:route_info].@pattern.@origin}'

  # A controller that is called directly.
  - method: ActionController::Metal#dispatch
    request: self
    label: endpoint
    value: '{self.class}#{name.literal}'

  # Rails has checked by now that the controller has this method.
  - method: ActionController::BasicImplicitRender#send_action
    request: self
    label: endpoint
    value: '{self.class}#{method}'

  - method: Sidekiq::Processor#process
    job: jobstr # its argument has had several names
    label: endpoint
    value:
      - '{job_hash["wrapped"]}' # an Active Job
      - '{job_hash["class"]}'

  - method: ActiveJob::Execution::ClassMethods#execute
    job: job_data
    label: endpoint
    value: '{job_data["job_class"]}'

  - method:
      - ActiveJob::Logging#perform_now
      - ActiveJob::Instrumentation#perform_now
      - ActiveJob::Execution#perform_now
    job: self
    label: endpoint
    value: '{self.class}'

  - method: RSpec::Core::Example#run
    job: self
    label: endpoint
    value: '{self.@metadata[:rerun_file_path]}' # for a shared example, the file that includes it

  - method: Minitest::Test#run
    job: self
    label: endpoint
    value: '{self.source_file(@NAME)}'

  - method: Rake::Task#execute
    task: self
    label: endpoint
    value: 'rake {self.@name}'

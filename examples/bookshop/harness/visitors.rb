# frozen_string_literal: true

require 'net/http'

# The load: each kind of request is sent in rounds, with a pause between them.
class Visitors
  Round = Struct.new(:verb, :path, :at_once, :mean_pause_seconds)
  ROUNDS = [
    Round.new('GET', '/books', 1, 0.2),
    Round.new('GET', '/books/7/shipping', 2, 0.2),
    Round.new('GET', '/books/7/reviews', 1, 0.25),
    Round.new('GET', '/stock', 1, 0.25),
    Round.new('POST', '/books/7/orders', 6, 0.6)
  ].freeze

  #: (Integer) -> void
  def initialize(port)
    @port = port
  end

  # Whether the app answers yet. Once it does, it has served each kind of request.
  #: () -> bool
  def admitted?
    ROUNDS.all? do |round|
      response = visit(round)
      abort "#{round.verb} #{round.path} was answered with #{response.code}." if response && response.code != '200'
      response
    end
  end

  #: () -> void
  def start
    ROUNDS.each do |round|
      Thread.new do
        loop do
          Array.new(round.at_once) { Thread.new { visit(round) } }.each(&:join)
          sleep round.mean_pause_seconds * rand(0.5..1.5)
        end
      end
    end
  end

  private

  # Gives nil while the app is starting or stopping.
  #: (Round) -> Net::HTTPResponse?
  def visit(round)
    Net::HTTP.start('127.0.0.1', @port, nil) do |http|
      http.send_request(round.verb, round.path, nil, 'Content-Type' => 'text/plain')
    end
  rescue SystemCallError, IOError, Timeout::Error
    nil
  end
end

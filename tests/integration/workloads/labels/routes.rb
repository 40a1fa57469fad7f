# frozen_string_literal: true

require_relative 'marks'
require 'sinatra/base'

# A Sinatra app, whose filter works before the request is routed.
class Kiosk < Sinatra::Base
  set :environment, :production
  before { burn(0.001) }
  get('/papers/:id') { work && 'ok' }
  get('/sweets/*') { work && 'ok' }
end

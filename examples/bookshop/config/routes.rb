# frozen_string_literal: true

Rails.application.routes.draw do
  resources :books, only: :index do
    resources :reviews, only: :index
    resources :orders, only: :create
    get 'shipping', to: 'shipping#show'
  end
  get 'stock', to: 'stock#index'
end

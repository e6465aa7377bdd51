-- Four threads allocate, share variables, throw and call C until the input ends. Every round must
-- give the same sum, and the program prints the distinct sums.
module Main where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Data.List (foldl', nub)
import qualified Data.Map as Map
import Foreign hiding (void)
import GHC.Conc
import System.IO

data Entry = Entry !Int String

oneRound :: TVar (Map.Map Int Entry) -> MVar Int -> Int -> IO Int
oneRound shared counter size = do
  let entries = Map.fromList [(n * 7919 `mod` 10007, Entry n (show n)) | n <- [1 .. size]]
  atomically (readTVar shared >>= \old -> writeTVar shared $! Map.union entries (Map.take 100 old))
  modifyMVar_ counter (evaluate . (+ 1))
  block <- mallocBytes 64 >>= newForeignPtr finalizerFree
  withForeignPtr block (`poke` size)
  victim <- forkIO (void (evaluate (foldr (+) 0 [1 .. 20000 + size])))
  yield >> killThread victim
  let total = foldl' (\sum' (Entry n text) -> sum' + n + length text) 0 (Map.elems entries)
  caught <- try (evaluate (total `par` total `div` (size - size)))
  (+ either (\DivideByZero -> total) id caught) <$> withForeignPtr block peek

main :: IO ()
main = do
  shared <- newTVarIO Map.empty
  counter <- newMVar 0
  size <- newIORef 3000
  going <- newIORef True
  results <- replicateM 4 $ do
    result <- newEmptyMVar
    let loop sums = do
          total <- readIORef size >>= oneRound shared counter
          let sums' = nub (total : sums)
          continue <- length sums' `seq` readIORef going
          if continue then loop sums' else putMVar result sums'
    forkIO (loop []) >> return result
  putStrLn "ready" >> hFlush stdout
  _ <- isEOF
  writeIORef going False
  mapM takeMVar results >>= print . nub . concat
